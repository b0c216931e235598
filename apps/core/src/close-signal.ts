import type { FastifyReply } from 'fastify';

/** Aborts when the response closes, whether it was finished or the client left. */
export function closeSignalOf({ raw }: FastifyReply): AbortSignal {
  const controller = new AbortController();
  if (raw.closed || raw.destroyed) controller.abort();
  else raw.once('close', () => controller.abort());
  return controller.signal;
}
