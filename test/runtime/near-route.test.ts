import { FastifyAdapter } from '@nestjs/platform-fastify';
import { expect, onTestFinished, test } from 'vitest';
import { explainNoRoute, noteRoutes, withoutEndSlash } from '../../libs/runtime/src/http/near-route.js';

const ROUTES = {
  core: ['GET /v1/runs', 'POST /v1/runs', 'GET /v1/runs/:id', 'DELETE /v1/things', 'DELETE /v1/things/:id'],
  gateway: ['GET /events', 'GET /events/runs/:id'],
};

/** Returns the route that answers in a process with these roles, or else the detail of its 404. */
async function answer(roles, request) {
  // Unlike Fastify alone, Nest's adapter gives no route an empty id.
  const adapter = new FastifyAdapter({ rewriteUrl: withoutEndSlash, skipMiddie: true });
  const server = adapter.getInstance();
  onTestFinished(() => server.close());
  noteRoutes(server);
  for (const route of roles.split('+').flatMap((role) => ROUTES[role])) {
    const [method, url] = route.split(' ');
    adapter[method.toLowerCase()](url, ({ query }, reply) => reply.send(`${route} ${query.to ?? ''}`.trim()));
  }
  server.setNotFoundHandler(explainNoRoute);
  const [method, url] = request.split(' ');
  return (await server.inject({ method, url })).body;
}

test.for([
  ['core', 'GET /v1/runs/?to=a/', 'GET /v1/runs a/'],
  ['core', 'POST /v1/runs/', 'POST /v1/runs'],
  ['core', 'DELETE /v1/things/7/', 'DELETE /v1/things/:id'],
  ['gateway', 'GET /events/', 'GET /events'],
  ['core', 'DELETE /v1/things/', 'The path ends in a slash, where a name or an id is missing.'],
  ['gateway', 'GET /events/runs/', 'The path ends in a slash, where a name or an id is missing.'],
  ['core', 'GET /events/', expect.stringMatching(/^The gateway serves/)],
  ['gateway', 'GET /v1/runs', expect.stringMatching(/^The core serves/)],
  ['gateway', 'GET /event', 'There is no such route for GET. Did you mean GET /events?'],
  ['core', 'GET /v1/nothing', 'There is no such route for GET. The routes are listed in /openapi.json.'],
  ['core+gateway', 'PUT /events', 'There is no such route for PUT. Did you mean GET /events?'],
])('a %s answers %s', async ([roles, request, expected]) => {
  expect(await answer(roles, request)).toEqual(expected);
});
