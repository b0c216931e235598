import { expect, test } from 'vitest';
import { useDeployment } from '../harness/vitest.js';
import { start } from './runfeed.js';

const deployment = useDeployment({ shared: true });

test('the demo fills three days once, under a write limit and across an interruption', async () => {
  const admin = await deployment.operator.createWorkspace();
  const demo = (...flags) => start(deployment.services[0].url, admin, ['demo', ...flags]);
  const limit = async (writes_per_second) => {
    const path = `/v1/workspaces/${admin.workspace}/limits`;
    expect((await deployment.operator.request('PUT', path, { body: { writes_per_second } })).status).toBe(200);
  };
  const stats = async (query) =>
    (await admin.get('/v1/stats', { since: '-4d', 'label.demo': 'history', ...query })).body;
  const filled = async (run) => {
    expect((await run.finished()).code, run.stderr).toBe(0);
    return run.items()[0].history;
  };

  await limit(100);
  const endless = demo();
  await endless.until(async () => (await stats({})).total.count > 200);
  endless.child.kill('SIGINT');
  const first = await filled(endless);
  expect(first).toBeLessThan(2000);

  await limit(null);
  const second = await filled(demo('--history', '--count', '1'));
  const third = await filled(demo('--history', '--count', '1'));
  expect(third).toBeLessThan(10);

  const { total, buckets } = await stats({ bucket: '1h' });
  const { runs: turns } = (await admin.get('/v1/runs', { source: 'agent' })).body;
  expect(total.count + turns.length).toBe(first + second + third);
  expect([turns.length, new Set(turns.map((run) => run.thread_id)).size]).toEqual([5, 3]);
  expect(total.count).toBeGreaterThan(13_000);

  const hours = buckets.filter(({ count }) => count > 0).slice(0, 71);
  const counts = hours.map(({ count }) => count);
  expect(hours).toHaveLength(71);
  expect(Math.max(...counts)).toBeGreaterThan(4 * Math.min(...counts));
  expect(hours.filter(({ count, errors }) => errors > count / 10).length).toBeGreaterThan(1);
  const { groups } = await stats({ status: 'error', group_by: 'code' });
  expect(groups.map(({ key }) => key.code)).toEqual(expect.arrayContaining([null, 'invalid_parameter']));

  const [run] = (await admin.get('/v1/runs', { 'label.order': '1042', 'label.demo': 'history' })).body.runs;
  expect(run.labels.region).toMatch(/^\w+-\w+$/);
  expect((await admin.get('/v1/runs', { trace_id: run.traceparent.split('-')[1] })).body.runs).toEqual([run]);
});
