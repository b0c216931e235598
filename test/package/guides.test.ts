import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { findChromium, launchChromium } from '../harness/chromium.js';
import { createKeys, runExample, runFile, writeExample } from '../harness/guide.js';
import { freePort, TcpProxy, waitFor } from '../harness/index.js';
import { useDeployment } from '../harness/vitest.js';

const portalPort = await freePort();
const deployment = useDeployment({
  env: { RUNFEED_CORS_ORIGINS: `http://127.0.0.1:${portalPort}`, RUNFEED_HEARTBEAT_SECONDS: 1 },
});
beforeAll(findChromium, 300_000);

const run = (name, file, env) => runExample(name, file, { RUNFEED_URL: deployment.services[0].url, ...env });
const keysOf = (name, admin) =>
  createKeys(name, { RUNFEED_URL: deployment.services[0].url, RUNFEED_KEY: admin.key.secret });
const printed = (example, text) =>
  waitFor(
    () => `${text} in ${example.output}`,
    () => example.output.includes(text),
  );

/** Gives a proxy that can cut an example off from Runfeed, and the settings that lead the example through it. */
async function throughProxy(client) {
  const proxy = await TcpProxy.before(deployment.services[0].url);
  onTestFinished(() => proxy.close());
  return { proxy, env: { RUNFEED_URL: new URL(proxy.url).origin, RUNFEED_KEY: client.key.secret } };
}

/** Does what a day does: the log moves on by an event that no example shows, and retention deletes all of it. */
async function passADay(admin) {
  await admin.createKey('unrelated');
  const head = await admin.head();
  const keepEvents = async (event_retention_seconds) => {
    const path = `/v1/workspaces/${admin.workspace}/limits`;
    expect((await deployment.operator.request('PUT', path, { body: { event_retention_seconds } })).status).toBe(200);
  };
  await keepEvents(1);
  const isExpired = async () => (await admin.get('/v1/events', { after_seq: head - 1 })).status === 410;
  await waitFor('retention', isExpired, { intervalMs: 50 });
  await keepEvents(86_400);
}

/** Opens the portal's page in Chromium, and waits until it shows a run from before and one from its stream. */
async function openPortal() {
  const admin = await deployment.operator.createWorkspace();
  const [recorder, portal] = (await keysOf('partner-portal', admin)).map((secret) => admin.withSecret(secret));
  const record = (query, key_name = 'user:ann') => recorder.record({ status: 'success', query, key_name });
  await record('before', 'partner:acme');
  await record('of another', 'partner:globex');
  expect((await recorder.get('/v1/runs')).status).toBe(403);
  const { proxy, env } = await throughProxy(portal);
  await run('partner-portal', 'portal.mjs', { ...env, PORT: portalPort });
  const url = `http://127.0.0.1:${portalPort}/`;
  await waitFor('the portal', () => fetch(url).catch(() => undefined), { intervalMs: 100 });

  const browser = await launchChromium();
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  const network = { cursor: 0, statuses: [], loads: 0 };
  const devtools = await page.context().newCDPSession(page);
  devtools.on('Network.eventSourceMessageReceived', ({ eventId }) => (network.cursor = Number(eventId)));
  devtools.on('Network.responseReceived', ({ type, response }) => {
    if (type === 'EventSource') network.statuses.push(response.status);
    if (type === 'Fetch' && response.url.includes('/v1/runs')) network.loads++;
  });
  await devtools.send('Network.enable');
  const shows = (...queries) =>
    expect.poll(() => page.locator('li').allTextContents()).toEqual(queries.map((query) => `${query}: success`));

  await page.goto(url);
  await shows('before');
  await record('live');
  await shows('live', 'before');
  const endToken = async () => {
    const closes = () => deployment.services[0].metric('runfeed_stream_closes_total', { reason: 'revoked' });
    const before = await closes();
    await portal.request('DELETE', '/v1/tokens', { query: { subject: 'user:ann' } });
    await waitFor('the token to be cut off', async () => (await closes()) > before);
  };
  return { admin, proxy, network, record, shows, endToken };
}

test("the partner portal shows a user's and their partner's runs, and goes on with a new token", async () => {
  const { record, shows, endToken } = await openPortal();
  await endToken();
  await record('after');
  await shows('after', 'live', 'before');
});

test('the partner portal keeps its place while it is quiet for longer than events are kept', async () => {
  const { admin, network, record, shows, endToken } = await openPortal();
  await passADay(admin);
  const head = await admin.head();
  await waitFor('a cursor frame', () => network.cursor >= head);
  await endToken();
  await record('after');
  await shows('after', 'live', 'before');
  expect(network.statuses).not.toContain(410);
  expect(network.loads).toBe(1);
});

test('the partner portal loads its runs again when its cursor has expired, and goes on', async () => {
  const { admin, proxy, network, record, shows } = await openPortal();
  proxy.refuse();
  await record('missed');
  await passADay(admin);
  proxy.heal();
  await shows('missed', 'live', 'before');
  await record('after');
  await shows('after', 'missed', 'live', 'before');
  expect(network.statuses).toContain(410);
  expect(network.statuses.at(-1)).toBe(200);
  expect(network.loads).toBe(2);
});

test('the ops wall prints past failures and then new ones, with the key that its guide makes', async () => {
  const admin = await deployment.operator.createWorkspace();
  const [secret] = await keysOf('ops-wall', admin);
  expect((await admin.withSecret(secret).get('/v1/me')).body).toMatchObject({ role: 'admin', read_only: true });

  await admin.record([
    { status: 'error', query: 'past', error: 'timeout' },
    { status: 'success', query: 'fine' },
  ]);
  const wall = await run('ops-wall', 'wall.mjs', { RUNFEED_KEY: secret });
  await printed(wall, 'past');
  await admin.record({ status: 'error', name: 'new', error: 'refused' });
  await printed(wall, 'refused');
  expect(wall.output.match(/\[.*\]/g)).toEqual(['["past","timeout"]', '["new","refused"]']);
});

test('the ops wall starts over when its cursor has expired', async () => {
  const admin = await deployment.operator.createWorkspace();
  const fail = (name) => admin.record({ status: 'error', name, error: 'refused' });
  const { proxy, env } = await throughProxy(admin);
  await fail('past');
  const wall = await run('ops-wall', 'wall.mjs', env);
  await printed(wall, 'past');
  proxy.refuse();
  await passADay(admin);
  await fail('missed');
  proxy.heal();
  await printed(wall, '"missed"');
  await fail('live');
  await printed(wall, '"live"');
  expect(wall.output.match(/\[.*\]/g)).toEqual(['past', 'missed', 'live'].map((name) => `["${name}","refused"]`));
});

test('the Python example records once though a reply is lost, and resumes with Last-Event-ID', async () => {
  const admin = await deployment.operator.createWorkspace();
  const { proxy, env } = await throughProxy(admin);
  let posts = 0;
  proxy.cutAfter = (bytes) => bytes.includes('"backup"') && ++posts === 1;

  const example = await run('python', 'example.py', env);
  await printed(example, 'backup\n');
  proxy.refuse();
  await admin.record({ status: 'success', name: 'missed' });
  proxy.heal();
  await printed(example, 'missed\n');
  await admin.record({ status: 'success', name: 'live' });
  await printed(example, 'live\n');

  const log = await admin.readLog();
  expect(posts).toBe(2);
  expect(log.map(({ name }) => name)).toEqual(['backup', 'missed', 'live']);
  expect(example.output).toBe(log.map(({ seq, name }) => `${seq} ${name}\n`).join(''));
});

test('the Python example keeps its place over a restart, though it was quiet for longer than events are kept', async () => {
  const admin = await deployment.operator.createWorkspace();
  const env = { RUNFEED_URL: deployment.services[0].url, RUNFEED_KEY: admin.key.secret };
  const dir = await writeExample('python');
  const first = await runFile(dir, 'example.py', env);
  await printed(first, 'backup\n');
  await passADay(admin);
  const [head, saved] = [await admin.head(), join(dir, 'cursor')];
  await waitFor('the cursor to be saved', () => existsSync(saved) && Number(readFileSync(saved, 'utf8')) === head);
  first.child.kill();
  await waitFor('the example to end', () => first.child.signalCode);

  await admin.record({ status: 'success', name: 'missed' });
  const second = await runFile(dir, 'example.py', env);
  await printed(second, 'backup\n');
  expect(second.output).toBe(`${head + 1} missed\n${head + 2} backup\n`);
});

test('the Python example reloads when its cursor has expired, and goes on', async () => {
  const admin = await deployment.operator.createWorkspace();
  const { proxy, env } = await throughProxy(admin);
  const example = await run('python', 'example.py', env);
  await printed(example, 'backup\n');
  proxy.refuse();
  await admin.record({ status: 'success', name: 'missed' });
  await passADay(admin);
  proxy.heal();
  await printed(example, 'reloaded');
  const { seq } = await admin.record({ status: 'success', name: 'live' });
  await printed(example, 'live\n');
  expect(example.output).toBe(`3 backup\nreloaded ['missed', 'backup']\n${seq} live\n`);
});

test("the Python example reloads when its cursor is past the log's head", async () => {
  const admin = await deployment.operator.createWorkspace();
  const dir = await writeExample('python');
  writeFileSync(join(dir, 'cursor'), '1000');
  const example = await runFile(dir, 'example.py', {
    RUNFEED_URL: deployment.services[0].url,
    RUNFEED_KEY: admin.key.secret,
  });
  await printed(example, 'reloaded');
  await admin.record({ status: 'success', name: 'live' });
  await printed(example, 'live\n');
  expect(example.output).toBe("reloaded ['backup']\n4 live\n");
});

test.for(['refuse', 'goSilent'])(
  'Python gives up on a record while Runfeed is away, and says so: %s',
  async (fault) => {
    const { proxy, env } = await throughProxy(await deployment.operator.createWorkspace());
    proxy[fault]();
    const dir = await writeExample('python');
    writeFileSync(join(dir, 'job.py'), 'from runfeed import record\nrecord(wait_seconds=1.5, status="error")');
    const job = await runFile(dir, 'job.py', env);
    await printed(job, 'TimeoutError: Gave up on Runfeed within 1.5 s: ');
    await waitFor('the script to end', () => job.child.exitCode === 1);
  },
);

test('the Python example raises on a refusal, and names the cause', async () => {
  const example = await run('python', 'example.py', { RUNFEED_KEY: 'wrong' });
  const raised = await waitFor(
    () => `an error in ${example.output}`,
    () => /^RuntimeError: .*\n/m.exec(example.output),
  );
  expect(raised[0]).toContain('unauthorized');
});
