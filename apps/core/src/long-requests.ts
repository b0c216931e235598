import type { FastifyReply, FastifyRequest } from 'fastify';

/** Aborts when the response closes, whether it was finished or the client left. */
export function closeSignalOf({ raw }: FastifyReply): AbortSignal {
  const controller = new AbortController();
  if (raw.closed || raw.destroyed) controller.abort();
  else raw.once('close', () => controller.abort());
  return controller.signal;
}

/** The server drops a connection that is silent for 90 s. This one may be so for a query's time, and for its record. */
export function allowSilence({ raw }: FastifyRequest, querySeconds: number): void {
  raw.setTimeout((querySeconds + 60) * 1000);
}
