import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import type { Exchange, RequestRuns } from '../requests.js';

const exchangeOf = (request: FastifyRequest, reply: FastifyReply): Exchange<FastifyRequest> => ({
  request,
  incoming: request.raw,
  response: reply.raw,
});

export function addHooks(
  app: FastifyInstance,
  runs: Pick<RequestRuns<FastifyRequest>, 'watch' | 'noteError' | 'recordIfUnwatched'>,
): void {
  app.addHook('onRequest', (request, reply, done) => {
    runs.watch(exchangeOf(request, reply));
    done();
  });
  // Fastify's diagnostics channel would also tell of a hijacked reply's error, but a subscriber changes the status code that
  // an app's error handler starts from.
  app.addHook('onError', (request, _reply, error, done) => {
    runs.noteError(request, error);
    done();
  });
  // An earlier `onRequest` hook that answers, as one for authentication may, keeps the one above from running.
  app.addHook('onResponse', (request, reply, done) => {
    runs.recordIfUnwatched(exchangeOf(request, reply), reply.elapsedTime);
    done();
  });
}
