import { randomUUID } from 'node:crypto';
import { beforeAll, describe, expect, test } from 'vitest';
import { expireClaims } from '../../libs/log/src/write/claims.js';
import { waitFor } from '../harness/index.js';
import { expectProblem, range, useDeployment } from '../harness/vitest.js';

// With so long a grace, a cancelled run ends only because it waits.
const deployment = useDeployment({ env: { RUNFEED_CANCEL_GRACE_SECONDS: 600 } });
let admin;
beforeAll(async () => {
  admin = await deployment.operator.createWorkspace();
});

const send = (run, route, body = {}, client = admin) => client.post(`${run.path}/${route}`, body);
const wait = async (run, seconds = 3600, more) => (await send(run, 'wait', { seconds, ...more })).body;
const take = async (run, started_at = new Date().toISOString(), more) =>
  (await send(run, 'take', { started_at, ...more })).body;
const read = async (run) => (await admin.get(run.path)).body;
const ended = (run) =>
  waitFor('its end', () => read(run).then((now) => now.status !== 'running' && now), { intervalMs: 50 });
const below = (parent, fields) => admin.start({ parent_run_id: parent.id, ...fields });
const fail = (run) => run.finish({ status: 'error', will_retry: true });
const isCancelled = async (run) => (await read(run)).cancel_requested_at !== undefined;
const minutesLeft = async ({ id }) => {
  const sql =
    'select round(extract(epoch from deadline_at - now()) / 60)::int from runfeed.long_runs where run_id = $1';
  return (await deployment.sql(sql, [id]))[0].round;
};

describe('a waiting run', () => {
  test('has its timeout put off until it is taken, and a late wait changes nothing', async () => {
    const run = await admin.start({ timeout_seconds: 120 });
    expect(await wait(run)).toEqual({ status: 'running', waiting: true, cancelled: false });
    expect(await minutesLeft(run)).toBe(62);
    await take(run, undefined, { timeout_seconds: 300 });
    expect(await wait(run)).toMatchObject({ waiting: false });
    expect([await minutesLeft(run), (await read(run)).timeout_seconds]).toEqual([5, 300]);
  });

  test('is abandoned if nothing takes it', async () => {
    const run = await admin.start({ timeout_seconds: 1 });
    await wait(run, 0);
    expect(await ended(run)).toMatchObject({ code: 'abandoned', error: expect.stringContaining('No process took') });
  });

  test('starts when it is taken, also in the lists of its viewers', async () => {
    const viewer = await admin.createKey('viewer');
    const run = await admin.start({ visible_to: ['viewer', 'other'], started_at: '2020-01-01T00:00:00Z' });
    const started_at = new Date(Date.now() - 60_000).toISOString();
    await take(run, started_at);
    await run.finish({ duration_ms: 500 });
    const ended_at = new Date(Date.parse(started_at) + 500).toISOString();
    expect(await viewer.list('runs', { since: started_at })).toMatchObject([{ started_at, ended_at }]);
  });

  test('ends at once on a cancel, which only the first to take it hears', async () => {
    const run = await admin.start();
    await wait(run);
    await send(run, 'cancel', { reason: 'a "typo"' });
    expect(await ended(run)).toMatchObject({ status: 'cancelled' });
    const told = { status: 'cancelled', waiting: false, cancelled: true, cancel_reason: 'a "typo"' };
    const first = '2026-01-01T00:00:00Z';
    expect([await take(run, first), await take(run, first)]).toEqual([told, told]);
    expect([await take(run), await wait(run)]).toMatchObject([{ cancelled: false }, { cancelled: false }]);
  });

  test('keeps the idempotency keys that it names', async () => {
    const starts = [randomUUID(), randomUUID()].map((idempotency_key) => ({ status: 'running', idempotency_key }));
    const [kept, other] = await admin.record(starts);
    await wait({ path: `/v1/runs/${kept.run_id}` }, 3 * 86_400, { keep_keys: [starts[0].idempotency_key] });
    await deployment.sql(`update runfeed.idempotency_claims set created_at = created_at - interval '3 days'`);
    await expireClaims({ query: (sql, values) => deployment.sql(sql, values) }, 100);
    const again = await admin.record(starts);
    expect([again[0].run_id === kept.run_id, again[1].run_id === other.run_id]).toEqual([true, false]);
  });

  test('pays the write rate for each key that it keeps', async () => {
    const limited = await deployment.operator.createWorkspace();
    const run = await limited.start();
    await deployment.operator.request('PUT', `/v1/workspaces/${limited.workspace}/limits`, {
      body: { writes_per_second: 1 },
    });
    const body = { seconds: 60, keep_keys: range(1, 100).map(String) };
    const refused = await waitFor('a refusal', async () => {
      const reply = await send(run, 'wait', body, limited);
      return reply.status !== 200 && reply;
    });
    expect(expectProblem(refused, 429, 'rate_limited').retry_after_seconds).toBeGreaterThan(30);
  });

  test('is only for those who may write to it', async () => {
    const run = await admin.start({ visible_to: ['*'] });
    const reader = await admin.createKey('onlooker');
    const replies = [
      await send(run, 'wait', { seconds: 1 }, reader),
      await send(run, 'take', { started_at: run.started.ts }, reader),
      await send(run, 'wait', { seconds: 1e9 }),
      await send(run, 'take'),
    ];
    expect(replies.map(({ status }) => status)).toEqual([403, 403, 400, 400]);
  });
});

describe('a retry', () => {
  test('gets the cancel of any attempt that failed before it', async () => {
    const first = await admin.start();
    await fail(first);
    expect((await send(first, 'cancel')).status).toBe(409);
    const second = await below(first, { attempt: 2 });
    await fail(second);
    for (const [attempt, failed] of [first, second].entries()) {
      const retry = await below(first, { attempt: attempt + 3 });
      expect([(await send(failed, 'cancel')).status, await isCancelled(retry)]).toEqual([202, true]);
      await retry.finish({ status: 'cancelled' });
      expect((await send(retry, 'cancel')).status).toBe(409);
    }
  });

  test("takes over the first attempt's children, until work goes on after a cancel", async () => {
    const first = await admin.start();
    const early = await below(first);
    const second = await below(first, { attempt: 2 });
    await fail(first);
    const late = await below(first);
    await send(second, 'cancel');
    expect([await isCancelled(early), await isCancelled(late)]).toEqual([true, true]);
    await second.finish({ status: 'cancelled' });
    expect(await take(await below(first))).toMatchObject({ cancelled: true });

    expect(await take(await below(first, { attempt: 3 }))).toMatchObject({ cancelled: false });
    expect(await take(await below(first))).toMatchObject({ cancelled: false });
  });

  test("by another key gets no hold on the first attempt's children", async () => {
    const stranger = await admin.createKey('stranger');
    const first = await admin.start({ visible_to: ['*'] });
    const early = await below(first);
    const retry = await stranger.start({ parent_run_id: first.id, attempt: 2 });
    await fail(first);
    const late = await below(first);
    expect((await send(retry, 'cancel', {}, stranger)).status).toBe(202);
    expect([await isCancelled(early), await isCancelled(late)]).toEqual([false, false]);
  });
});
