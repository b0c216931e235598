import { once } from 'node:events';
import { get } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { constants, createGunzip } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { certificate } from '../harness/certificates.js';
import { Command, freePort, scratchDir, waitFor } from '../harness/index.js';
import { findNginx, shippedSite, startNginx, substitute, withShippedTls } from '../harness/nginx.js';
import { connectHttp2, findTraefik, startTraefik } from '../harness/traefik.js';
import { useDeployment, watch } from '../harness/vitest.js';

const IDLE_SECONDS = 2;

await Promise.all([findNginx(), findTraefik()]);

// Its first process sends no heartbeat, so nothing but an event itself can push that event through a proxy.
const deployment = useDeployment({ env: { RUNFEED_HEARTBEAT_SECONDS: 3600 } });
let silent, beating;
beforeAll(async () => {
  [silent] = deployment.services;
  beating = await deployment.add('gateway', { RUNFEED_HEARTBEAT_SECONDS: 0.5 });
});

const bareSite = (gateway, more = '') => `server {
  listen 8080; gzip on; gzip_types *; gzip_proxied any; proxy_read_timeout ${IDLE_SECONDS}s;
  location / { proxy_pass ${gateway.url}; ${more} }
}`;

const dir = await scratchDir();
afterAll(dir.remove);
const ca = await certificate(dir.path, 'ca');
const leaf = await certificate(dir.path, 'leaf', { issuer: ca });

async function startWithTls(gateway, change = (site) => site) {
  const port = await freePort();
  const site = await withShippedTls(await shippedSite([silent], [gateway, gateway]), port, leaf);
  return { ...(await startNginx(change(site))), url: `https://localhost:${port}` };
}

const PROXIES = {
  'nginx with a bare proxy_pass': (gateway) => startNginx(bareSite(gateway)),
  'nginx with our configuration': async (gateway) => {
    const site = await shippedSite([silent], [gateway, gateway]);
    return startNginx(substitute(site, 'proxy_read_timeout 1h', `proxy_read_timeout ${IDLE_SECONDS}s`));
  },
  'nginx over HTTP/2': (gateway) =>
    startWithTls(gateway, (site) => substitute(site, 'proxy_read_timeout 1h', `proxy_read_timeout ${IDLE_SECONDS}s`)),
  'Traefik over HTTP/2': (gateway) => startTraefik(gateway.url, IDLE_SECONDS),
};

/** A stream as a browser asks for it: gzip accepted, and HTTP/2 where there is TLS. */
async function openThrough(proxy, client, query = '') {
  const headers = { 'x-api-key': client.key.secret, 'accept-encoding': 'gzip', accept: 'text/event-stream' };
  let body, answer;
  if (proxy.url.startsWith('https:')) {
    const session = connectHttp2(proxy.url);
    onTestFinished(() => session.destroy());
    body = session.request({ ':path': `/events${query}`, ...headers });
    [answer] = await once(body, 'response');
    expect(session.alpnProtocol).toBe('h2');
  } else {
    [body] = await once(get(`${proxy.url}/events${query}`, { headers, agent: false }), 'response');
    onTestFinished(() => body.destroy());
    answer = body.headers;
  }
  const stream = { text: '', ended: false };
  body.on('error', () => {}).on('close', () => (stream.ended = true));
  const gzipped = answer['content-encoding'] === 'gzip';
  const plain = gzipped ? body.pipe(createGunzip({ finishFlush: constants.Z_SYNC_FLUSH })) : body;
  plain.setEncoding('utf8').on('data', (text) => (stream.text += text));
  await waitFor('the opening id', () => stream.text.includes('id: '));
  return stream;
}

describe.each(Object.keys(PROXIES))('behind %s', (name) => {
  let quiet, lively;
  beforeAll(async () => ([quiet, lively] = await Promise.all([silent, beating].map(PROXIES[name]))));
  afterAll(() => Promise.all([quiet?.remove(), lively?.remove()]));

  test('each event arrives with no later byte to push it', async () => {
    const admin = await deployment.operator.createWorkspace();
    const stream = await openThrough(quiet, admin);
    const delays = [];
    for (let count = 0; count < 21; count++) {
      const sentAt = performance.now();
      const { id } = await admin.emit();
      await waitFor('the event', () => stream.text.includes(id), { intervalMs: 1 });
      delays.push(performance.now() - sentAt);
    }
    expect(stream.ended).toBe(false);
    console.log(`${name}: write to arrival, median ${delays.toSorted((a, b) => a - b)[10].toFixed(1)} ms`);
  });

  test('an idle and a fully filtered stream outlast three idle timeouts', async () => {
    const [idler, busy] = [await deployment.operator.createWorkspace(), await deployment.operator.createWorkspace()];
    const streams = [await openThrough(lively, idler), await openThrough(lively, busy, '?name=wanted')];
    for (const end = performance.now() + IDLE_SECONDS * 3000; performance.now() < end; await sleep(50)) {
      await busy.emit({ name: 'unwanted' });
    }
    for (const [index, admin] of [idler, busy].entries()) {
      expect(streams[index]).toEqual({ ended: false, text: expect.not.stringContaining('data:') });
      const { id } = await admin.emit({ name: 'wanted' });
      await waitFor('the wanted event', () => streams[index].text.includes(id));
    }
  });

  if (name.startsWith('nginx')) {
    test('control: without heartbeats the timeout ends the stream', async () => {
      const stream = await openThrough(quiet, await deployment.operator.createWorkspace());
      await waitFor('nginx to end the stream', () => stream.ended, { timeoutMs: IDLE_SECONDS * 3000 });
    });
  } else {
    test('control: the timeout ends an idle connection, though never an open response', async () => {
      const stream = await openThrough(quiet, await deployment.operator.createWorkspace());
      const session = connectHttp2(quiet.url);
      await once(session.request({ ':path': '/healthz' }).resume(), 'end');
      await waitFor('Traefik to hang up', () => session.closed || session.destroyed, {
        timeoutMs: IDLE_SECONDS * 3000,
      });
      expect(stream.ended).toBe(false);
    });
  }
});

describe('our nginx configuration', () => {
  async function through(gateways) {
    const nginx = await startNginx(await shippedSite([silent], gateways));
    onTestFinished(nginx.remove);
    return { nginx, admin: (await deployment.operator.createWorkspace()).via({ core: nginx, gateway: nginx }) };
  }
  const nobody = async () => ({ url: `http://127.0.0.1:${await freePort()}` });

  test('passes over a gateway that is down, and logs no query string', async () => {
    const { nginx, admin } = await through([await nobody(), beating]);
    for (let count = 0; count < 4; count++) {
      const stream = await watch(admin, { _: 'a-secret' });
      await stream.reach(2);
      stream.drop();
    }
    await waitFor('the failed attempt in the log', async () => /"GET \/events".*"502, 200"/.test(await nginx.logs()));
    expect(await nginx.logs()).not.toContain('a-secret');
  });

  test('tells a client to come back when every gateway is down', async () => {
    const { admin } = await through([await nobody(), await nobody()]);
    const stream = await watch(admin);
    await stream.ended();
    expect([stream.status, stream.headers['content-type']]).toEqual([200, 'text/event-stream']);
    expect(stream.frames).toEqual([{ retry: '3000', comment: 'unavailable: no gateway answers' }]);
  });

  test('takes a body of nearly 8 MiB, compresses pages, and hides the metrics', async () => {
    const { admin } = await through([beating, beating]);
    await admin.emit(Array.from({ length: 135 }, () => ({ name: 'big', data: 'x'.repeat(60_000) })));
    const page = await admin.request('GET', '/v1/events', {
      query: { last: 1 },
      headers: { 'accept-encoding': 'gzip' },
    });
    expect(page.headers['content-encoding']).toBe('gzip');
    expect((await admin.get('/metrics')).status).toBe(404);
  });
});

test('the doctor tells an nginx that buffers from one that does not', async () => {
  const buffering = bareSite(beating, 'proxy_ignore_headers X-Accel-Buffering;');
  for (const [site, code, finding] of [
    [buffering, 1, /FAIL +Stream.*buffer/],
    [bareSite(beating), 0, /ok +Stream/],
  ]) {
    const nginx = await startNginx(site);
    onTestFinished(nginx.remove);
    const result = await new Command(['doctor', '--url', nginx.url], deployment.env).finished();
    expect(result).toMatchObject({ code, output: expect.stringMatching(finding) });
  }
});

test('the doctor tells TLS with HTTP/2 from TLS without it', async () => {
  for (const [change, finding] of [
    [undefined, /ok +HTTP\/2/],
    [(site) => substitute(site, ' ssl http2;', ' ssl;'), /warn +HTTP\/2 +The proxy does not offer it/],
  ]) {
    const nginx = await startWithTls(beating, change);
    onTestFinished(nginx.remove);
    const env = { ...deployment.env, NODE_EXTRA_CA_CERTS: ca.cert };
    const result = await new Command(['doctor', '--url', nginx.url], env).finished();
    expect(result).toMatchObject({ code: 0, output: expect.stringMatching(finding) });
  }
});
