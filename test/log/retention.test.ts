import { describe, expect, test } from 'vitest';
import { waitFor } from '../harness/index.js';
import { expectProblem, useDeployment, watch } from '../harness/vitest.js';

const SLOWLY = { intervalMs: 100 };
const lastEventId = (id) => ({ headers: { 'last-event-id': String(id) } });

describe('with short retention of events', () => {
  const deployment = useDeployment({ env: { RUNFEED_EVENT_RETENTION_SECONDS: 2 } });

  test('PostgreSQL is trimmed, and a cursor whose next event is gone gets 410', async () => {
    const { operator } = deployment;
    const admin = await operator.createWorkspace();
    const idle = await watch(admin);
    const old = await admin.record([{ status: 'success' }, { status: 'error' }]);
    const oldPosition = await deployment.stamped();
    await waitFor('the log to empty', async () => (await deployment.committed(admin.workspace)).length === 0, SLOWLY);
    expect(Date.now() - Date.parse(old[1].ts)).toBeGreaterThanOrEqual(2000);

    // Redis still holds these events, and must not bring them back.
    for (const reply of [
      await watch(admin, { after_seq: 3 }),
      await watch(admin, {}, lastEventId(3)),
      await watch(admin, { after_seq: 0 }, lastEventId(0)),
      await admin.get('/v1/events', { after_seq: 3 }),
    ]) {
      expect(expectProblem(reply, 410, 'cursor_expired')).toMatchObject({ oldest_seq: 5, head_seq: 4 });
    }
    const acrossAll = async () => (await operator.get('/v1/events', { after_seq: oldPosition - 1 })).status === 410;
    await waitFor('the old position to expire', acrossAll, SLOWLY);
    expectProblem(await watch(operator, { after_seq: oldPosition - 1 }), 410, 'cursor_expired');

    const fromOldest = await watch(admin, { after_seq: 0 });
    const fromEdge = await watch(admin, {}, lastEventId(4));
    const feed = await watch(operator, { after_seq: 0 });
    const next = await admin.emit();
    expect(next.seq).toBe(5);
    expect(await admin.readLog({ after_seq: 0 })).toEqual([next]);
    expect(await fromOldest.reach(5)).toEqual([next]);
    expect(await fromEdge.reach(5)).toEqual([next]);
    expect(await idle.reach(5)).toEqual([...old, next]);
    expect(await feed.reach(oldPosition + 1)).toEqual([{ ...next, position: oldPosition + 1 }]);
    expect(await admin.list('runs')).toHaveLength(2);
  });
});

describe('with short retention of Redis streams and of run history', () => {
  const deployment = useDeployment({ env: { RUNFEED_STREAM_RETENTION_SECONDS: 1, RUNFEED_RUN_RETENTION_SECONDS: 1 } });

  test('both are trimmed, in a quiet workspace too, and old cursors still resume', async () => {
    const admin = await deployment.operator.createWorkspace();
    const runs = await admin.record(Array(300).fill({ status: 'success' }));
    await deployment.published(admin.workspace, 302);
    const [[oldPointer]] = await deployment.redis('XRANGE', deployment.redisKey('pointers'), '-', '+', 'COUNT', 1);

    // A stream may keep its last entry, which tells the relay where it stands.
    const log = deployment.redisKey(`log:${admin.workspace}`);
    await waitFor('the log in Redis to be trimmed', async () => (await deployment.redis('XLEN', log)) <= 1, SLOWLY);
    const pointers = () => deployment.redis('XRANGE', deployment.redisKey('pointers'), '-', oldPointer);
    await waitFor('the index to be trimmed', async () => (await pointers()).length === 0, SLOWLY);
    await waitFor('the history to empty', async () => (await admin.list('runs')).length === 0, SLOWLY);

    expectProblem(await admin.get(`/v1/runs/${runs[0].run_id}`), 404, 'not_found');
    expect(await admin.readLog({ status: 'success' })).toEqual(runs);
    const stream = await watch(admin, {}, lastEventId(2));
    const next = await admin.emit();
    expect(await stream.reach(next.seq)).toEqual([...runs, next]);
  });
});
