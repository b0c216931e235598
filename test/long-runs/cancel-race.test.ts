import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { waitFor } from '../harness/index.js';
import { expectProblem, range, useDeployment } from '../harness/vitest.js';

const deployment = useDeployment({ roles: ['core'] });

async function family() {
  const admin = await deployment.operator.createWorkspace();
  const parent = await admin.start();
  await admin.start({ parent_run_id: parent.id });
  const cancels = async () => (await admin.readLog({ type: 'run.cancel_requested' })).length;
  return { admin, parent, cancels };
}

test('a cancel that finds its run over only under the lock cancels no child', async () => {
  const { admin, parent, cancels } = await family();
  const finisher = new pg.Client(deployment.databaseUrl);
  await finisher.connect();
  onTestFinished(() => finisher.end());
  await finisher.query('begin');
  await finisher.query('select runfeed.lock_head($1)', [admin.workspace]);
  const cancel = admin.post(`${parent.path}/cancel`);
  const waiting = `select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`;
  await waitFor('the cancel to wait', async () => (await deployment.sql(waiting)).length);
  await finisher.query('update runfeed.long_runs set running = false where run_id = $1', [parent.id]);
  await finisher.query('commit');
  expectProblem(await cancel, 409, 'invalid_state');
  expect(await cancels()).toBe(0);
});

test('in a race with the finish, the answer says what happened', async () => {
  for (const _try of range(1, 25)) {
    const { admin, parent, cancels } = await family();
    const [, { status }] = await Promise.all([parent.finish(), admin.post(`${parent.path}/cancel`)]);
    expect([
      [202, 2],
      [409, 0],
    ]).toContainEqual([status, await cancels()]);
  }
});
