// OTLP/HTTP for traces. An export is answered with 200 only once all of its runs are committed.
import { Catch, Controller, Post, Req, Res, UseFilters, UseGuards } from '@nestjs/common';
import type { ArgumentsHost, ExceptionFilter } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { Workspace, WriteRateGuard, type Scope } from '#access';
import { Committer } from '#log';
import { invalid, Problem, runDraft, type Pausable } from '#protocol';
import { PendingBody, sendProblem } from '#runtime';
import { DocumentedExport } from './openapi.js';
import { Batch } from './runs/batch.js';
import type { Encoding } from './wire/index.js';

const loadWire = () => import('./wire/index.js');

/** Answers every failure, the guard's included, with a `Status` message in the request's encoding. */
@Catch()
class StatusFilter implements ExceptionFilter {
  async catch(error: unknown, host: ArgumentsHost): Promise<void> {
    const request = host.getArgByIndex<FastifyRequest>(0);
    const reply = host.getArgByIndex<FastifyReply>(1);
    const { encodingOf, JSON_ENCODING } = await loadWire();
    const { contentType, write } = encodingOf(request.headers['content-type']) ?? JSON_ENCODING;
    // An exporter drops its batch at a 408, and sends it again at a 503.
    const hasStalled = error instanceof Problem && error.code === 'request_timeout';
    if (hasStalled) reply.header('connection', 'close');
    sendProblem(hasStalled ? new Problem('unavailable', error.message) : error, request, reply, ({ message }) => ({
      contentType,
      body: write('Status', { message }),
    }));
  }
}

function* readInto(batch: Batch, encoding: Encoding | undefined, bytes: Buffer): Pausable<{ values: number }> {
  if (!encoding)
    throw invalid({ field: 'Content-Type', detail: 'Must be application/x-protobuf or application/json.' });
  yield* encoding.read(bytes, batch);
  return batch;
}

@Controller('v1/traces')
@UseFilters(StatusFilter)
export class TracesController {
  constructor(private readonly committer: Committer) {}

  @Post()
  @UseGuards(WriteRateGuard)
  @DocumentedExport()
  async export(
    @Workspace() { by, workspaceId }: Scope,
    @Req() { body, headers }: FastifyRequest,
    @Res() reply: FastifyReply,
  ): Promise<void> {
    const { encodingOf, JSON_ENCODING } = await loadWire();
    const encoding = encodingOf(headers['content-type']);
    const batch = new Batch(by);
    if (body instanceof PendingBody) await body.parsed((bytes) => readInto(batch, encoding, bytes));
    const writer = { principal: by, workspaceId };
    await this.committer.writeOnce(writer, batch.runs, (run) => runDraft(writer, batch.inputOf(run)));
    const { contentType, write } = encoding ?? JSON_ENCODING;
    reply.code(200).header('content-type', contentType).send(write('Response', batch.remarks.reply()));
  }
}
