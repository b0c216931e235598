import { Controller, Get, Query, Req, Res } from '@nestjs/common';
import { ApiExcludeController } from '@nestjs/swagger';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { streamQuery, type StreamQuery } from '#protocol';
import { StreamOpener } from './stream-opener.js';

/** Has no guard: the opener checks the key itself, uncached, in one snapshot with the log's head. */
@ApiExcludeController()
@Controller('events')
export class StreamsController {
  constructor(private readonly opener: StreamOpener) {}

  @Get()
  follow(
    @Req() request: FastifyRequest,
    @Res() reply: FastifyReply,
    @Query({ schema: streamQuery }) query: StreamQuery,
  ): Promise<void> {
    return this.opener.open(request, reply, query);
  }
}
