import { once } from 'node:events';
import { get, request as send } from 'node:http';
import { PassThrough, pipeline } from 'node:stream';
import express from 'express';
import { expect, onTestFinished, test } from 'vitest';
import { Runfeed } from '#client';
import { runfeedMiddleware } from '#client/express';
import { waitFor } from '../harness/index.js';
import { useDeployment } from '../harness/vitest.js';
import { brief, fail, statusOf, workspaceOf } from './requests.js';

const deployment = useDeployment({ shared: true });
const ok = (_request, response) => response.send('ok');
const pass = (_request, _response, next) => next();
const answer = (code) => (_request, response) => response.sendStatus(code);

/** `build` gets the middleware, and adds it where it likes. `visit` gives the runs of the paths that it asks for. */
async function serve(build, options = {}) {
  const workspace = await workspaceOf(deployment);
  const middleware = runfeedMiddleware({ ...workspace.client, ...options });
  const app = express().set('env', 'test');
  build(app, middleware);
  const server = app.listen(0, '127.0.0.1');
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  const url = `http://127.0.0.1:${server.address().port}`;
  const visit = async (paths) => {
    for (const path of paths) await statusOf(url + path);
    await middleware.close();
    return workspace.read();
  };
  return { ...workspace, url, visit, middleware };
}

test('a run is named by the whole pattern, through nested routers and apps, and holds nothing of the URL', async () => {
  const { visit } = await serve((app, middleware) => {
    const orders = express.Router({ mergeParams: true }).get('/', ok).get('/:order', ok);
    const teams = express.Router().use('/:team', pass).use('/:team/orders', orders).get('/:team/gone', answer(404));
    app.use(middleware).use('/api/teams', teams).use('/orders/', orders).use('/:tenant/shop', orders);
    app.use('/admin/:site', express().use('/orders', orders)).use(/^\/raw\/[a-z]+/, orders);
    app.use('/graphql', answer(200)).use('/guarded', answer(401)).get('/passes/:id', pass).get('/', ok);
    app.get('/later/:id', pass).use('/later', ok).all('/all/:id', answer(404));
    app.use('/old', express.Router().all(/.*/, pass)).use('/new', express.Router().all('*path', answer(404)));
  });
  const NAMES = {
    '/': '/',
    '/api/teams/secret/orders/secret?secret': '/api/teams/:team/orders/:order',
    '/API/Teams/se%20cret/ORDERS/': '/api/teams/:team/orders',
    '/api/teams/orders/orders/orders': '/api/teams/:team/orders/:order',
    '/api/teams/secret/gone': '/api/teams/:team/gone',
    '/orders/secret': '/orders/:order',
    '/shop/shop/secret': '/:tenant/shop/:order',
    '/admin/secret/orders/secret': '/admin/:site/orders/:order',
    '/graphql': '/graphql/*',
    '/guarded/secret': '/guarded/*',
    '/later/secret': '/later/:id',
    '/all/secret': '/all/:id',
    '/secret': '(no route)',
    '/api/teams/secret/secret': '(no route)',
    '/passes/secret': '(no route)',
    '/old/secret': '(no route)',
    '/new/secret/path': '(no route)',
  };
  const runs = await visit([...Object.keys(NAMES), '/raw/secret/7']);
  expect(runs.slice(0, -1).map(({ name }) => name)).toEqual(Object.values(NAMES).map((name) => `GET ${name}`));
  expect(runs.at(-1).name).toMatch(/raw.*\/:order$/);
  expect(JSON.stringify(runs)).not.toMatch(/cret/);
});

test('in a router, it records only that router, once, and with the whole pattern from the first request on', async () => {
  const { visit } = await serve((app, middleware) => {
    const api = express.Router().use(middleware).get('/users/:id', middleware, ok);
    app.use('/:version', api).get('/', ok);
  });
  expect((await visit(['/v1/users/7', '/'])).map(brief)).toEqual(['GET /:version/users/:id | success | 200']);
});

test('a failure has its message, with or without an error handler, and wherever it arose', async () => {
  const { visit } = await serve((app, middleware) => {
    const handled = (end) =>
      express
        .Router()
        .get('/', fail('no disk'))
        .use((error, _request, response, _next) => end(response, error));
    app.use(middleware).get('/thrown', fail('no disk'));
    app.get('/passed', (_request, _response, next) => setImmediate(() => next('only text')));
    app.use('/nested/:id', express().get('/x', fail('deep')));
    app.use('/graphql', fail('no schema'));
    app.param('user', fail('no database')).get('/users/:user', ok);
    app.get('/view', (_request, response) => response.render('none.html'));
    app.use(
      '/mapped',
      handled((response) => response.sendStatus(503)),
    );
    app.use(
      '/recovered',
      handled((response) => response.send('from the cache')),
    );
    app.get('/refused', (_request, _response, next) => next(Object.assign(new Error('secret'), { status: 403 })));
    app.get('/silent', answer(502));
    const begin = (_request, response, next) => response.write('first', () => next(new Error('midway')));
    app.get('/cut', begin).get('/ended', begin, (_error, _request, response, _next) => response.end());
    const afterwards = (error) => (_request, response, next) => response.end('ok', () => next(error));
    app.use('/after', express.Router().get('/', afterwards(new Error('afterwards'))));
    app.get('/passed-on', afterwards(Object.assign(new Error('Not Found'), { status: 404 })));
  });
  const paths =
    'thrown passed nested/1/x graphql users/1 view mapped recovered refused silent cut ended after passed-on';
  expect((await visit(paths.split(' ').map((path) => `/${path}`))).map(brief)).toEqual([
    'GET /thrown | error | 500 | no disk',
    'GET /passed | error | 500 | only text',
    'GET /nested/:id/x | error | 500 | deep',
    'GET /graphql/* | error | 500 | no schema',
    expect.stringMatching(/ \| error \| 500 \| no database$/),
    expect.stringMatching(/^GET \/view \| error \| 500 \| Cannot find module 'html'/),
    'GET /mapped | error | 503 | no disk',
    'GET /recovered | success | 200',
    'GET /refused | success | 403',
    'GET /silent | error | 502 | HTTP 502',
    'GET /cut | error | 200 | midway',
    'GET /ended | error | 200 | midway',
    'GET /after | error | 200 | afterwards',
    'GET /passed-on | success | 200',
  ]);
});

// On Express 4, a promise that a handler rejects ends the process.
test.runIf(!('del' in express()))('so has a promise that a handler rejects', async () => {
  const { visit } = await serve((app, middleware) => app.use(middleware).get('/', async () => fail('no disk')()));
  expect((await visit(['/'])).map(brief)).toEqual(['GET / | error | 500 | no disk']);
});

test('a client that leaves cancels a request, unless that had failed', async () => {
  let entered = 0;
  const { url, runs } = await serve((app, middleware) => {
    app.use(middleware).use((_request, _response, next) => {
      entered++;
      next();
    });
    app.get('/slow', () => {}).post('/upload', express.json(), ok);
    app.get('/stream', (_request, response, next) => pipeline(new PassThrough(), response, next));
    app.get('/unanswered', fail('no disk'), (_error, _request, _response, _next) => {});
    app.get('/failing', (_request, response) => response.status(500).write('first'));
  });
  const upload = () => {
    const request = send(`${url}/upload`, { method: 'POST', headers: { 'content-type': 'application/json' } });
    request.write('{');
    return request;
  };
  const opens = [...['slow', 'stream', 'unanswered', 'failing'].map((path) => () => get(`${url}/${path}`)), upload];
  for (const [index, open] of opens.entries()) {
    const request = open().on('error', () => {});
    await waitFor('the handler', () => entered > index);
    request.destroy();
    await runs(index + 1);
  }
  expect((await runs(5)).map(brief)).toEqual([
    'GET /slow | cancelled',
    'GET /stream | cancelled',
    'GET /unanswered | error | no disk',
    'GET /failing | error | 500 | HTTP 500',
    'POST /upload | cancelled',
  ]);
});

test("it takes the other plugins' options", async () => {
  const fields = ({ user }) => ({ key_name: user.id, labels: { team: user.team } });
  const options = { skip: ['/ops/health'], isError: (code) => code >= 400, fields };
  const { visit, middleware } = await serve((app, middleware) => {
    app.use(middleware).use((request, _response, next) => next(void (request.user = { id: 42, team: null })));
    app.use('/ops', express.Router().get('/health', ok));
  }, options);
  expect(middleware.runfeed).toBeInstanceOf(Runfeed);
  const runs = await visit(['/ops/health', '/secret']);
  expect(runs.map(brief)).toEqual(['GET (no route) | error | 404 | HTTP 404']);
  expect(runs[0].entry.key_name).toBe('42');
});
