import { once } from 'node:events';
import { Injectable } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { Authenticator, credentialOf } from '#access';
import { History, type Search } from '#history';
import { invalid } from '#protocol';
import { allowSilence, closeSignalOf, FairLimiter, toProblem } from '#runtime';
import { ResultReply } from '#saved-queries';
import { writeRuns, type FileOptions } from './run-file.js';

/** How long one piece may take, with its wait for a connection. */
const PIECE_SECONDS = 30;

/** Streams runs to a client. Each download holds one piece, so the limit on their number bounds the memory. */
@Injectable()
export class RunDownloads {
  private readonly slots = new FairLimiter({ of: 'exports of runs', capacity: 32, maxWaiting: 100, maxWaitMs: 10_000 });

  constructor(
    private readonly history: History,
    private readonly authenticator: Authenticator,
  ) {}

  async send(
    search: Omit<Search, 'limit'>,
    { bom, format = bom ? 'csv' : 'ndjson' }: Partial<FileOptions>,
    request: FastifyRequest,
    reply: FastifyReply,
  ): Promise<void> {
    if (bom && format !== 'csv') throw invalid({ field: 'bom', detail: 'Only the format csv can have it.' });
    const [response, signal] = [new ResultReply(reply, format), closeSignalOf(reply)];
    const write = async (text: string): Promise<void> => {
      // A download can take minutes, and must not outlast its key.
      await this.authenticator.recheckReader(credentialOf(request));
      signal.throwIfAborted();
      // A long search that finds nothing sends nothing, which the server would take for a dead connection.
      allowSilence(request, PIECE_SECONDS);
      await response.write(text);
    };
    const stream = () =>
      Promise.race([writeRuns(this.history.export(search, { signal }), { format, bom }, write), once(signal, 'abort')]);
    try {
      await this.slots.run(search.workspaceId ?? '', stream, { signal });
      signal.throwIfAborted();
      response.complete({ tail: '', truncated: false });
    } catch (error) {
      const problem = toProblem(error, request);
      if (!response.breakOff()) throw problem;
    }
  }
}
