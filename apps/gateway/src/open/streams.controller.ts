import { Controller, Get, Param, Query, Req, Res } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { fields, streamQuery, streamStart, threadQuery, validate } from '#protocol';
import type { StreamQuery, StreamStart, ThreadQuery } from '#protocol';
import { Public, Undocumented } from '#runtime';
import { ThreadStreams } from '../threads/thread-streams.js';
import { LogStreams } from './log-streams.js';
import { StreamOpener, type Planner } from './stream-opener.js';

const startOf = (request: FastifyRequest, query: StreamQuery): StreamStart =>
  streamStart(request.headers['last-event-id']?.toString(), query);

/** The global guard is off, because the opener checks the key itself: uncached, in one snapshot with the log's head. */
@Public()
@Undocumented()
@Controller('events')
export class StreamsController {
  constructor(
    private readonly opener: StreamOpener,
    private readonly logs: LogStreams,
    private readonly threads: ThreadStreams,
  ) {}

  @Get()
  follow(
    @Req() request: FastifyRequest,
    @Res() reply: FastifyReply,
    @Query({ schema: streamQuery }) query: StreamQuery,
  ): Promise<void> {
    return this.opener.open(request, reply, query, (admission) =>
      this.logs.events(admission, query, startOf(request, query)),
    );
  }

  @Get('changes')
  changes(
    @Req() request: FastifyRequest,
    @Res() reply: FastifyReply,
    @Query({ schema: streamQuery }) query: StreamQuery,
  ): Promise<void> {
    return this.opener.open(request, reply, query, (admission) =>
      this.logs.changes(admission, query, startOf(request, query)),
    );
  }

  @Get('control')
  control(
    @Req() request: FastifyRequest,
    @Res() reply: FastifyReply,
    @Query({ schema: streamQuery }) query: StreamQuery,
  ): Promise<void> {
    const plan: Planner = (admission) => this.logs.control(admission, query, startOf(request, query));
    return this.opener.open(request, reply, query, plan, 'write');
  }

  @Get('threads/:id')
  thread(
    @Req() request: FastifyRequest,
    @Res() reply: FastifyReply,
    @Query({ schema: threadQuery }) query: ThreadQuery,
    @Param('id') id: string,
  ): Promise<void> {
    const subject = { thread_id: validate(fields.name, id, 'thread_id') };
    return this.opener.open(request, reply, query, (admission) => this.threads.plan(admission, query, subject));
  }

  @Get('runs/:id')
  run(
    @Req() request: FastifyRequest,
    @Res() reply: FastifyReply,
    @Query({ schema: threadQuery }) query: ThreadQuery,
    @Param('id') id: string,
  ): Promise<void> {
    const subject = { run_id: validate(fields.uuid, id, 'id') };
    return this.opener.open(request, reply, query, (admission) => this.threads.plan(admission, query, subject));
  }
}
