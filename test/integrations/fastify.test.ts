import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { get } from 'node:http';
import { connect } from 'node:http2';
import { PassThrough } from 'node:stream';
import Fastify from 'fastify';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Runfeed } from '#client';
import { runfeedPlugin } from '#client/fastify';
import { appFolder } from '../harness/app.js';
import { TcpProxy, waitFor } from '../harness/index.js';
import { range, useDeployment } from '../harness/vitest.js';
import numericId from './inputs/fields-with-numeric-id.json';
import { brief, fail, statusOf, workspaceOf } from './requests.js';

const deployment = useDeployment({ shared: true });
const TRACE = '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01';

const workspace = () => workspaceOf(deployment);

async function serve(options, routes, serverOptions = {}) {
  const app = Fastify({ forceCloseConnections: true, ...serverOptions });
  app.addHook('onRequest', async (request, reply) => (request.headers.refuse ? reply.code(401).send() : undefined));
  app.register(runfeedPlugin, options);
  routes(app);
  onTestFinished(() => app.close());
  return { app, url: await app.listen({ host: '127.0.0.1', port: 0 }) };
}

describe('the Fastify plugin', () => {
  test('names a run by its route, with its true status, and keeps the URL, headers and body out', async () => {
    const { client, read } = await workspace();
    const { app, url } = await serve({ ...client, isError: (code) => code >= 400 }, (app) => {
      app.register(async (api) => api.post('/users/:id', async () => 'ok'), { prefix: '/api' });
      app.get('/broken', fail('the disk is full'));
      app.get('/mapped', { errorHandler: (_error, _request, reply) => void reply.code(202).send() }, fail('later'));
    });
    const post = (body, headers = {}) =>
      statusOf(`${url}/api/users/secret?q=secret`, {
        method: 'POST',
        headers: { 'content-type': 'application/json', authorization: 'secret', ...headers },
        body,
      });
    await post('"secret"', { traceparent: TRACE });
    await post('secret', { traceparent: 'secret' });
    await post('1', { refuse: 'yes' });
    for (const path of ['secret', 'broken', 'mapped']) await statusOf(`${url}/${path}`);
    await app.inject('/broken');
    await app.close();

    const runs = await read();
    expect(runs.map(brief)).toEqual([
      'POST /api/users/:id | success | 200',
      'POST /api/users/:id | error | 400 | HTTP 400',
      'POST /api/users/:id | error | 401 | HTTP 401',
      'GET (no route) | error | 404 | HTTP 404',
      'GET /broken | error | 500 | the disk is full',
      'GET /mapped | success | 202',
      'GET /broken | error | 500 | the disk is full',
    ]);
    expect(runs[0]).toMatchObject({ source: 'http', traceparent: TRACE, entry: { duration_ms: expect.any(Number) } });
    expect(JSON.stringify(runs)).not.toContain('secret');
  });

  test('tells a stream that ends from one that breaks, one that the server cuts and a client that leaves', async () => {
    const { client, runs } = await workspace();
    const open = [];
    const { url } = await serve(client, (app) => {
      app.get('/stream', (_request, reply) => {
        const body = new PassThrough();
        open.push({ body, reply });
        body.write('first');
        return reply.send(body);
      });
      app.get('/slow', (_request, reply) => void open.push({ reply }));
    });
    const endings = [
      ({ body }) => body.end(),
      ({ body }) => body.destroy(new Error('the source broke')),
      ({ reply }) => reply.raw.socket.destroy(),
      ({ reply }) => reply.raw.socket.destroy(new Error('no memory')),
      (_open, request) => request.destroy(),
      (_open, request) => request.socket.resetAndDestroy(),
    ];
    for (const [index, end] of endings.entries()) {
      const request = get(`${url}/stream`).on('error', () => {});
      const [reply] = await once(request, 'response');
      reply.on('error', () => {}).resume();
      end(open.pop(), request);
      await runs(index + 1);
    }
    const early = get(`${url}/slow`).on('error', () => {});
    await waitFor('the handler', () => open.length);
    early.destroy();

    expect((await runs(7)).map(brief)).toEqual([
      'GET /stream | success | 200',
      'GET /stream | error | 200 | the source broke',
      'GET /stream | error | 200 | The server closed the connection before the reply ended.',
      'GET /stream | error | 200 | no memory',
      'GET /stream | cancelled | 200',
      'GET /stream | cancelled | 200',
      'GET /slow | cancelled',
    ]);
  });

  test('sees a reset of an HTTP/2 stream as a cancel', async () => {
    const { client, runs } = await workspace();
    const slow = vi.fn();
    const routes = (app) => app.get('/slow', slow).get('/fast', async () => 'ok');
    const { url } = await serve(client, routes, { http2: true });
    const session = connect(url);
    onTestFinished(() => session.destroy());
    await once(session.request({ ':path': '/fast' }).resume(), 'close');
    const stream = session.request({ ':path': '/slow' });
    await waitFor('the handler', () => slow.mock.calls.length);
    stream.close(8);
    expect((await runs(2)).map(brief)).toEqual(['GET /fast | success | 200', 'GET /slow | cancelled']);
  });

  test('skips routes and adds fields, and a callback that fails does not fail the request', async () => {
    const { client, read } = await workspace();
    const errors = [];
    const fields = ({ user }) => {
      if (user === 'async') return Promise.reject(new Error('rejected'));
      return { key_name: `user:${user.toLowerCase()}`, visible_to: ['ops'], labels: { user }, thread_id: 'visit' };
    };
    const onTrackError = (error) => fail('the handler too')(errors.push(error.name));
    const options = { runfeed: new Runfeed(client), skip: ['/health', 'HEAD /me'], fields, onTrackError };
    const { app, url } = await serve(options, (app) => {
      app.addHook('preHandler', async (request) => void (request.user = request.query.user));
      app.get('/me', async () => 'ok').get('/health', async () => 'ok');
    });
    for (const path of ['health', 'me?user=Ann', 'me', 'me?user=async'])
      expect(await statusOf(`${url}/${path}`)).toBe(200);
    await statusOf(`${url}/me`, { method: 'HEAD' });
    await app.close();

    expect(app.runfeed).toBe(options.runfeed);
    expect(await read()).toMatchObject([
      {
        labels: { user: 'Ann' },
        thread_id: 'visit',
        visible_to: expect.arrayContaining(['ops']),
        entry: { key_name: 'user:ann' },
      },
      { name: 'GET /me', entry: { key_name: 'admin' } },
      { name: 'GET /me', entry: { key_name: 'admin' } },
    ]);
    expect(errors).toEqual(['TypeError', 'TypeError', 'Error']);
  });

  test('records a failure whatever `fields` gives', async () => {
    const { client, read } = await workspace();
    const given = [
      ...numericId.fields,
      { name: undefined, key_name: undefined, thread_id: 7, visible_to: ['ops', undefined], labels: { paid: true } },
      { name: 'n'.repeat(300), labels: { id: 9n, user: { id: 1 } } },
      { status: 'success', key_name: '*' },
      'text',
    ];
    const errors = [];
    const options = {
      ...client,
      fields: ({ query }) => given[query.case],
      onTrackError: (error) => errors.push(error),
    };
    const { app } = await serve(options, (app) => app.get('/', fail('no disk')));
    for (const index of given.keys()) await app.inject(`/?case=${index}`);
    await app.close();

    const runs = await read();
    expect(runs.map(({ entry }) => entry.error)).toEqual(given.map(() => 'no disk'));
    expect(runs.map(({ labels }) => labels ?? {})).toEqual([
      {},
      { order: '1042' },
      {},
      { paid: 'true' },
      { id: '9' },
      {},
      {},
    ]);
    expect(runs[0].entry.key_name).toBe('42');
    expect(runs[3]).toMatchObject({ name: 'GET /', thread_id: '7', visible_to: ['ops'] });
    expect(runs[4].name).toHaveLength(200);
    const reported = errors.flatMap((error) => error.errors?.map(({ field }) => field) ?? error.name);
    expect(reported.sort()).toEqual(['TypeError', 'key_name', 'labels.user']);
  });

  test('records what fails outside a handler', async () => {
    const { client, read } = await workspace();
    const { app, url } = await serve(client, (app) => {
      const schema = {
        response: { 200: { type: 'object', required: ['id'], properties: { id: { type: 'number' } } } },
      };
      app.get('/serializer', { schema }, async () => ({}));
      app.get('/hook', { onSend: async () => fail('no compressor')() }, async () => 'ok');
      app.get('/handler', { errorHandler: fail('the handler too') }, fail('no disk'));
      app.get('/text', () => Promise.reject('only text'));
    });
    for (const path of ['serializer', 'hook', 'handler', 'text']) await statusOf(`${url}/${path}`);
    await app.close();
    expect((await read()).map(brief)).toEqual([
      'GET /serializer | error | 500 | "id" is required!',
      'GET /hook | error | 500 | no compressor',
      'GET /handler | error | 500 | no disk',
      'GET /text | error | 500 | only text',
    ]);
  });

  test.for(['refuse', 'goSilent'])(
    'answers, warns once and lets the process end when Runfeed is away: %s',
    async (fault) => {
      const proxy = await TcpProxy.before(deployment.services[0].url);
      onTestFinished(() => proxy.close());
      proxy[fault]();
      // Its retries and its time limit would each outlast the test.
      const script = `
      import Fastify from 'fastify';
      import { runfeedPlugin } from '@runfeed/client/fastify';
      const app = Fastify().get('/', async () => 'ok');
      app.register(runfeedPlugin, { url: '${proxy.url}', key: 'k', maxQueued: 10, shutdownMs: 100, retryForMs: 1e6, timeoutMs: 1e6 });
      for (let count = 0; count < 100; count++) process.stdout.write((await app.inject('/')).body);
      await app.close();`;
      const child = spawn(process.execPath, ['--input-type=module', '-e', script], {
        cwd: await appFolder(['fastify']),
      });
      onTestFinished(() => void child.kill());
      const printed = [child.stdout, child.stderr].map(async (pipe) => (await pipe.toArray()).join(''));
      expect(await once(child, 'exit')).toEqual([0, null]);
      expect(await Promise.all(printed)).toEqual([
        'ok'.repeat(100),
        expect.stringMatching(/^Runfeed.*Too many writes.*\n$/),
      ]);
    },
  );

  test('records the runs of a short outage afterwards, each once', async () => {
    const { client, read } = await workspace();
    const proxy = await TcpProxy.before(client.url);
    onTestFinished(() => proxy.close());
    let posts = 0;
    proxy.cutAfter = (bytes) => bytes.includes('GET /ping') && ++posts === 1;
    const options = { ...client, url: proxy.url, shutdownMs: 20_000 };
    const { app } = await serve(options, (app) => app.get('/ping', async () => 'ok'));
    await Promise.all(range(1, 20).map(() => app.inject('/ping')));
    await app.close();
    expect(posts).toBeGreaterThan(1);
    expect(await read()).toHaveLength(20);
  });
});
