// A real Traefik reads the chart's HTTPRoute, and then its Ingress, from the API server, and serves them.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { connect } from 'node:http2';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { FrameParser } from '../../libs/client/src/sse.js';
import { certificate } from '../harness/certificates.js';
import { waitFor } from '../harness/index.js';
import { startTraefikWith } from '../harness/traefik.js';
import { createNamespace } from './installs.js';
import { secretOf } from './release.js';
import { HOST, VALUES } from './values.js';

const STREAMS = 50;

/** As docs/deploy/proxies.md has it. */
const NO_QUERY_IN_LOG = '--accessLog.fields.names.RequestPath=drop';

const PROVIDERS = { HTTPRoute: 'kubernetesGateway', Ingress: 'kubernetesIngress' };

async function startEdge(cluster, kind, pem, logFlags) {
  const provider = `--providers.${PROVIDERS[kind]}`;
  const traefik = await startTraefikWith(() => [
    `${provider}.endpoint=${cluster.url}`,
    `${provider}.token=${cluster.token}`,
    `${provider}.certAuthFilePath=${cluster.caFile}`,
    '--providers.providersThrottleDuration=100ms',
    '--log.level=INFO',
    '--accessLog.format=json',
    ...logFlags,
  ]);
  const port = Number(new URL(traefik.url).port);
  if (kind === 'HTTPRoute') await createGateway(cluster, port, pem);

  // The session trusts only the Secret's certificate, so it opens only once Traefik has read that.
  const open = async () => {
    const session = connect(traefik.url, { servername: HOST, ca: pem['tls.crt'] }).on('error', () => {});
    return once(session, 'connect').then(
      () => session,
      () => undefined,
    );
  };
  const session = await waitFor('the certificate', open, { intervalMs: 200 }).catch(async (error) => {
    const logs = await traefik.logs();
    await traefik.remove();
    throw new Error(logs, { cause: error });
  });
  const request = async (headers, body) => {
    const stream = session.request({ ':authority': HOST, 'accept-encoding': 'gzip', ...headers }).end(body);
    const [reply] = await once(stream, 'response');
    return { status: reply[':status'], stream };
  };
  const isRouted = async (path) => {
    const { status, stream } = await request({ ':path': path });
    return (await text(stream)) && status === 401;
  };
  await waitFor('the routes', async () => (await isRouted('/events')) && isRouted('/v1/me'), { intervalMs: 200 });
  return { request, logs: traefik.logs, remove: () => (session.destroy(), traefik.remove()) };
}

async function createGateway(cluster, port, pem) {
  const apiVersion = 'gateway.networking.k8s.io/v1';
  const listener = {
    name: 'https',
    port,
    protocol: 'HTTPS',
    tls: { certificateRefs: [{ name: 'tls' }] },
    allowedRoutes: { namespaces: { from: 'All' } },
  };
  await createNamespace(cluster, 'gateway');
  await cluster.apply([
    secretOf('gateway', 'tls', pem, 'kubernetes.io/tls'),
    {
      apiVersion,
      kind: 'GatewayClass',
      metadata: { name: 'traefik' },
      spec: { controllerName: 'traefik.io/gateway-controller' },
    },
    {
      apiVersion,
      kind: 'Gateway',
      metadata: { name: 'public', namespace: 'gateway' },
      spec: { gatewayClassName: 'traefik', listeners: [listener] },
    },
  ]);
}

/** Comes back as `EventSource` does: with `Last-Event-ID`, and never after an answer that is no stream. */
async function follow(edge, token, reader) {
  while (!reader.isOver) {
    const resume = reader.cursor && { 'last-event-id': reader.cursor };
    const { status, stream } = await edge.request({ ':path': `/events?token=${token}&name=tick`, ...resume });
    assert.equal(status, 200);
    reader.connections++;
    reader.stream = stream;
    const parser = new FrameParser();
    stream.on('data', (chunk) => {
      for (const { id, data } of parser.push(chunk)) {
        reader.cursor = id ?? reader.cursor;
        if (data) reader.ids.push(JSON.parse(data).id);
      }
    });
    await new Promise((resolve) => stream.on('error', () => {}).on('close', resolve));
    await sleep(100);
  }
}

/** As a rollout does: a pod leaves its Service, serves on for its preStop sleep, and is then stopped. */
async function restartInTurn(node) {
  for (const [name, services] of node.services) {
    for (const service of services) {
      await node.setReady(name, service, false);
      await sleep(1000);
      const { code, output } = await service.stop();
      assert.equal(code, 0, output);
      await service.start();
      await node.setReady(name, service, true);
    }
  }
}

async function checkRoute(edge, { admin, node }, token) {
  const written = [];
  const write = async () => {
    const headers = {
      ':method': 'POST',
      ':path': '/v1/events',
      'x-api-key': admin.key.secret,
      'content-type': 'application/json',
    };
    const { status, stream } = await edge.request({ ...headers, 'accept-encoding': 'identity' }, '{"name":"tick"}');
    assert.equal(status, 201);
    written.push(JSON.parse(await text(stream)).id);
  };
  const readers = Array.from({ length: STREAMS }, () => ({ ids: [], connections: 0 }));
  const allHave = (what) =>
    waitFor(what, () => readers.every(({ cursor, ids }) => cursor && ids.length >= written.length));

  const exercise = async () => {
    await allHave('the streams to open');
    for (let count = 0; count < 10; count++)
      await write().then(() => allHave('an event with no later byte to push it'));
    let isRestarting = true;
    const writing = async () => {
      while (isRestarting) await write().then(() => sleep(50));
    };
    await Promise.all([writing(), restartInTurn(node).finally(() => (isRestarting = false))]);
    await allHave('every stream to catch up');
  };
  const close = () => readers.forEach((reader) => ((reader.isOver = true), reader.stream?.close()));
  await Promise.all([exercise().finally(close), ...readers.map((reader) => follow(edge, token, reader))]);
  for (const { ids, connections } of readers) {
    assert.deepEqual(ids, written);
    assert.ok(connections > 1);
  }
  return written.length;
}

export async function checkRoutes(cluster, release, dir) {
  const files = await certificate(dir, 'edge', { issuer: await certificate(dir, 'edge-ca'), host: HOST });
  const [leaf, ca, key] = await Promise.all(
    [files.cert, `${dir}/edge-ca.crt`, files.key].map((file) => readFile(file, 'utf8')),
  );
  const pem = { 'tls.crt': leaf + ca, 'tls.key': key };
  await cluster.apply([secretOf(release.namespace, 'runfeed-tls', pem, 'kubernetes.io/tls')]);
  const { secret: token } = (await release.admin.createToken({ all: true })).key;

  const routes = {
    HTTPRoute: { httpRoute: VALUES.gateway.httpRoute },
    Ingress: {
      ingress: { ...VALUES.ingress.ingress, annotations: { 'traefik.ingress.kubernetes.io/router.tls': 'true' } },
    },
  };
  for (const [kind, values] of Object.entries(routes)) {
    await release.upgrade(values);
    const edge = await startEdge(cluster, kind, pem, [NO_QUERY_IN_LOG]);
    try {
      const events = await checkRoute(edge, release, token);
      const logs = [
        await edge.logs(),
        ...[...release.node.services.values()].flat().map((service) => service.logs),
      ].join();
      assert.match(logs, /"ServiceName":"[^"]*runfeed-gateway/);
      for (const secret of [token, ...release.secrets]) assert.ok(!logs.includes(secret), 'A log holds a secret');
      console.log(
        `ok  ${kind}: ${STREAMS} streams got ${events} events unbuffered and across a rolling restart, and no log has a token`,
      );
    } finally {
      await edge.remove();
    }
  }

  const careless = await startEdge(cluster, 'Ingress', pem, []);
  try {
    await text((await careless.request({ ':path': `/v1/me?token=${token}` })).stream);
    await waitFor('the token in the log', async () => (await careless.logs()).includes(token));
    console.log(`ok  without ${NO_QUERY_IN_LOG}, the token is in the log`);
  } finally {
    await careless.remove();
  }
}
