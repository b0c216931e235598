// Leaves work of every kind due in a released format, and shows that it gets done where a pod is able to.
import { expect } from 'vitest';
import { leaveBacklog } from './fill.js';
import { expectBacklogDone } from './read-back.js';
import { clientOf, eventually, ok, OPERATOR_KEY, put } from './site.js';

/** Adds to what `leaveBacklog` leaves. No relay and no worker may be at work. */
export async function leaveWork(site, pods, workspace, format) {
  const backlog = await leaveBacklog(site, pods, workspace, format);
  const [admin, operator] = [backlog.secret, OPERATOR_KEY].map((secret) => clientOf(pods, secret));

  await ok(admin.post('/v1/webhooks', { url: `${site.receiver.url}/${workspace}/owed`, filter: { name: ['owed'] } }));
  await admin.record({ status: 'error', name: 'owed' });
  if (format >= 2) await put(admin, '/v1/alerts/failing', { metric: 'errors', above: 0, window_seconds: 86_400 });
  const lapsing = await admin.start({ timeout_seconds: 1 });

  const output = { format: 'csv', destination: `${workspace}/ticked.csv` };
  await ok(admin.post('/v1/exports', { name: 'ticked', query: 'numbers', cron: '0 0 29 2 *', ...output }));
  await site.sql(`update runfeed.exports set next_run_at = now() where workspace_id = $1 and name = 'ticked'`, [
    workspace,
  ]);

  await admin.createToken({ subject: 'expired' });
  await site.sql(`update runfeed.key_secrets set expires_at = now() where token ->> 'subject' = 'expired'`);

  const shortLived = await operator.createWorkspace(`${workspace}-short`);
  await shortLived.record();
  await put(operator, `/v1/workspaces/${workspace}-short/limits`, {
    event_retention_seconds: 1,
    run_retention_seconds: 1,
  });
  return { backlog, format, lapsing: lapsing.id };
}

/** Waits until the pods, of any build, have done all that `leaveWork` left. */
export async function expectWorkDone(site, pods, { backlog, format, lapsing }) {
  const [admin, { workspace }] = [clientOf(pods, backlog.secret), backlog];
  await expectBacklogDone(site, pods, backlog);
  await eventually('the delivery', () => site.receiver.requests.some(({ path }) => path === `/${workspace}/owed`));
  await eventually('the lapse', async () => (await ok(admin.get(`/v1/runs/${lapsing}`))).status !== 'running');
  await eventually('the tick', async () => (await admin.list('runs', { source: 'export' })).length === 2);
  if (format >= 2) await eventually('the alert', async () => (await admin.list('alerts'))[0].state === 'firing');
  await untilNone(site, `select from runfeed.key_secrets where token ->> 'subject' = 'expired'`);
  await untilExpired(site, `${workspace}-short`);
}

const untilNone = (site, text) => eventually(`no row of: ${text}`, async () => (await site.sql(text)).length === 0);

export async function untilExpired(site, workspace) {
  expect(await site.sql('select from runfeed.heads where workspace_id = $1', [workspace])).toHaveLength(1);
  await untilNone(site, `select from runfeed.events where workspace_id = '${workspace}'`);
  await untilNone(site, `select from runfeed.runs where workspace_id = '${workspace}' and status <> 'running'`);
}
