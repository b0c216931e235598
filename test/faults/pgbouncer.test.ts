import { expect, onTestFinished, test, vi } from 'vitest';
import { Pool } from '#postgres';
import { OutboxListener } from '../../apps/relay/src/outbox-listener.js';
import { Command, createDatabase, sql, waitFor } from '../harness/index.js';
import { findPgBouncer, startPgBouncer } from '../harness/pgbouncer.js';
import { useDeployment, watch } from '../harness/vitest.js';
import { awaitSweep, FREQUENT_SWEEPS, Witness } from '../harness/witness.js';

await findPgBouncer();
const deployment = useDeployment({ roles: [], ownPostgres: true, env: FREQUENT_SWEEPS });

async function pooled(url) {
  const bouncer = await startPgBouncer(url, 4);
  onTestFinished(bouncer.remove);
  return bouncer;
}

test('migrate works through PgBouncer in transaction mode, twice at once', async () => {
  const { url } = await createDatabase(deployment.ownPostgres.url);
  const env = { DATABASE_URL: (await pooled(url)).url };
  for (const { code, output } of await Promise.all([1, 2].map(() => new Command(['migrate'], env).finished()))) {
    expect(code, output).toBe(0);
  }
  expect(await sql(url, 'select from runfeed.deployment')).toHaveLength(1);
});

test('every role works through it, with fewer server connections than it has clients', async () => {
  const bouncer = await pooled(deployment.databaseUrl);
  const service = await deployment.add('serve', { DATABASE_URL: bouncer.url });
  onTestFinished(() => service.kill());
  await waitFor('the relay to give up listening', () => service.logs.includes('so the relay only polls'));
  const witness = await Witness.of(deployment);
  await witness.awaitLiveFromRedis();

  const busy = await deployment.operator.createWorkspace();
  const member = await busy.createKey('app');
  const stream = await watch(member);
  const runs = await Promise.all(Array.from({ length: 50 }, () => member.record()));
  runs.sort((a, b) => a.seq - b.seq);
  expect(await stream.reach(runs.at(-1).seq)).toEqual(runs);
  expect(await member.readLog({ after_seq: 0 })).toEqual(runs);
  await busy.revokeKey('app');
  await stream.ended();

  await witness.replay(deployment.operator);
  await awaitSweep(deployment);
  expect(await service.metric('runfeed_job_failures_total')).toBe(0);
  // Only the test notification may have been dropped, and none of the commits'.
  expect(((await bouncer.log()).match(/got packet 'A'/g) ?? []).length).toBeLessThanOrEqual(1);
});

test('with no pooler in the way, the relay hears of commits', async () => {
  const [db, onCommit] = [new Pool(deployment.databaseUrl, 1, 5000), vi.fn()];
  const listener = new OutboxListener(deployment.databaseUrl, db, onCommit);
  onTestFinished(() => listener.stop().then(() => db.end()));
  listener.start();
  const isHeard = async () => {
    await db.query('notify runfeed_outbox');
    return onCommit.mock.calls.some(([notification]) => notification?.channel === 'runfeed_outbox');
  };
  expect(await waitFor('a notification of a commit', isHeard)).toBe(true);
});
