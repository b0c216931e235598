// Runfeed is away for 100 s by the client's clock, which these tests move.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterEach, expect, test, vi } from 'vitest';
import { Runfeed } from '#client';
import { canonicalText, freePort, waitFor } from '../harness/index.js';
import { expectProblem, range, useDeployment } from '../harness/vitest.js';

const deployment = useDeployment({ env: { RUNFEED_SEAL_GRACE_SECONDS: 0 } });
afterEach(() => vi.useRealTimers());

const OUTAGE_MS = 100_000;
const LONGEST_PAUSE_MS = 16_000;

/** The clock starts so far back that it is about right again when the outage is over. */
async function inOutage(options = {}) {
  const admin = await deployment.operator.createWorkspace();
  const [link, errors] = [{ isUp: false }, []];
  const send = (url, init) => (link.isUp ? fetch(url, init) : Promise.reject(new TypeError('fetch failed')));
  const onTrackError = (error) => errors.push(error.code);
  const client = new Runfeed({
    url: deployment.services[0].url,
    key: admin.key.secret,
    fetch: send,
    onTrackError,
    ...options,
  });
  const began = Date.now() - 2 * OUTAGE_MS;
  vi.useFakeTimers({ now: began, toFake: ['setTimeout', 'clearTimeout', 'performance', 'Date'] });
  const comeBack = async () => {
    link.isUp = true;
    vi.advanceTimersByTime(LONGEST_PAUSE_MS);
    vi.setTimerTickMode('interval');
    await client.flush();
    vi.useRealTimers();
  };
  const at = (ms) => new Date(began + ms).toISOString();
  return { admin, client, errors, link, comeBack, at };
}

test('background writes wait for as long as it takes, and keep their own times', async () => {
  const { admin, client, errors, comeBack, at } = await inOutage();
  const awaited = client.record({ name: 'awaited', status: 'success' }).catch(({ code }) => code);
  const runs = [client.begin({ name: 'begun' }), client.begin({ name: 'keyed', idempotency_key: 'job-1' })];
  for (const run of runs) run.delta('The answer');
  await client.track({ name: 'tracked' }, () => vi.advanceTimersByTimeAsync(5000));
  for (const run of runs) run.finish();
  await vi.advanceTimersByTimeAsync(OUTAGE_MS);
  expect(await awaited).toBe('unreachable');

  await comeBack();
  const recorded = (await admin.list('runs')).toSorted((a, b) => (a.name < b.name ? -1 : 1));
  const times = { status: 'success', started_at: at(0), duration_ms: 5000, ended_at: at(5000) };
  expect(recorded).toMatchObject(['begun', 'keyed', 'tracked'].map((name) => ({ name, ...times })));
  expect([errors, (await admin.get('/v1/usage')).body.writes_dropped]).toEqual([[], 0]);
});

test('a run that ends in the outage keeps its steps, frames and text', async () => {
  const { admin, client, errors, link, comeBack } = await inOutage();
  link.isUp = true;
  const run = client.begin({});
  const { id } = await run.started;
  link.isUp = false;
  run.delta('The answer');
  run.step({ name: 'think', status: 'success' });
  run.native('own', { any: 'frame' });
  run.finish();
  await vi.advanceTimersByTimeAsync(OUTAGE_MS);
  await comeBack();
  const read = async () => (await admin.get(`/v1/runs/${id}/canonical`)).body;
  const { seal, events } = await waitFor('the seal', () =>
    read().then((page) => page.seal?.watermark.frames === 1 && page),
  );
  expect([canonicalText(events), seal.missing_text, errors]).toEqual(['The answer', undefined, []]);
  expect((await admin.get(`/v1/runs/${id}/steps`)).body.steps).toHaveLength(1);
});

test('what does not fit is counted, and the server shows the count', async () => {
  const { admin, client, comeBack } = await inOutage({ maxQueued: 10 });
  const before = await deployment.services[0].metric('runfeed_dropped_writes_total');
  for (const n of range(1, 25)) await client.track({ name: `job-${n}` }, () => {});
  for (const _run of range(1, 2)) client.begin({}).finish();
  await vi.advanceTimersByTimeAsync(OUTAGE_MS);
  await comeBack();
  expect(await admin.list('runs')).toHaveLength(10);
  expect((await admin.get('/v1/usage')).body.writes_dropped).toBe(17);
  expect(await admin.readLog({ type: 'writes.dropped' })).toMatchObject([{ actor: 'admin', data: { count: 17 } }]);
  expect(await deployment.services[0].metric('runfeed_dropped_writes_total')).toBe(before + 17);
});

test('a report that is sent twice counts once, and needs a key that may write', async () => {
  const admin = await deployment.operator.createWorkspace();
  const report = (client) => client.post('/v1/usage/dropped', { count: 3, idempotency_key: 'a' });
  const writer = await admin.createKey('writer', { scopes: ['write'] });
  for (const _attempt of range(1, 2)) expect((await report(writer)).status).toBe(204);
  expectProblem(await report(await admin.createKey('reader', { scopes: ['read'] })), 403, 'forbidden');
  expectProblem(await report(deployment.operator.in('nowhere')), 404, 'not_found');
  expect((await admin.get('/v1/usage')).body.writes_dropped).toBe(3);
});

test('flush stops waiting after a minute and says so, and the writes stay queued', async () => {
  const { admin, client, errors, comeBack } = await inOutage();
  await client.track({}, () => {});
  await Promise.all([client.flush(), vi.advanceTimersByTimeAsync(OUTAGE_MS)]);
  expect(errors).toEqual(['unreachable']);
  await comeBack();
  expect(await admin.list('runs')).toHaveLength(1);
});

test('a script still ends when Runfeed stays away, and reports what it gives up', async () => {
  const script = `
    import { Runfeed } from '#client';
    const runfeed = new Runfeed({ url: 'http://127.0.0.1:${await freePort()}', key: 'k', onTrackError: (error) => console.log(error.code) });
    const now = performance.now.bind(performance);
    await runfeed.track({}, () => {});
    setTimeout(() => (performance.now = () => now() + ${OUTAGE_MS}));`;
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', script], {
    timeout: 50_000,
  });
  expect(stdout).toBe('unreachable\n');
});
