// Stores one of everything that format 2 added. What it returns is plain JSON, so a fixture can hold it.
import { exportJWK, generateKeyPair } from 'jose';
import { Issuer, plantSession } from '../../harness/index.js';
import { eventually, ok, put } from '../site.js';

export const APPROVAL = { name: 'approval', data: { approved: true }, idempotency_key: 'approval-1' };
export const WEBHOOK_HEADERS = { authorization: 'Bearer test-only' };

export async function fillFormat2(context) {
  const { site, admin } = context;
  const partition = 'select from runfeed.run_partitions where newest';
  await eventually('a partition', async () => (await site.sql(partition)).length > 0);
  await fillHistory(context);
  const stored = {
    secrets: await fillCredentials(context),
    jwts: await fillIssuer(context),
    runs: await fillRunControl(context),
    lease: await fillConsumer(context),
    webhooks: await fillWebhooks(context),
  };
  await fillAlerts(context);
  await ok(admin.post('/v1/exports', { ...FOR_EXCEL, destination: `${context.workspace}/excel/numbers.csv` }));
  return stored;
}

const FOR_EXCEL = { name: 'excel', query: 'numbers', version: 1, cron: '0 0 29 2 *', format: 'csv', bom: true };

/** These runs go to a partition, and to the rollups of two days. */
function fillHistory({ admin }) {
  const traceparent = '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01';
  const started_at = new Date(Date.now() - 2 * 86_400_000).toISOString();
  return admin.record([
    { status: 'success', name: 'import', duration_ms: 40, labels: { order: '7' }, key_name: 'acme', traceparent },
    { status: 'success', name: 'import', duration_ms: 900, started_at, key_name: 'team:red' },
    { status: 'error', name: 'import', duration_ms: 7, code: 'refused', labels: { order: '8' }, key_name: 'acme' },
  ]);
}

async function fillCredentials({ site, admin }) {
  const tokenOf = async (grant) => (await admin.createToken({ ttl_seconds: 86_400, ...grant })).key.secret;
  const idle = await admin.createKey('idle');
  await ok(idle.get('/v1/me'));
  const narrowed = await admin.createKey('narrowed');
  await ok(admin.request('PATCH', '/v1/keys/narrowed', { body: { scopes: ['read'] } }));
  return {
    writeOnly: (await admin.createKey('recorder', { role: 'admin', scopes: ['write'] })).key.secret,
    narrowed: narrowed.key.secret,
    inGroup: await tokenOf({ subject: 'user:ann', groups: ['team:red'] }),
    byLabel: await tokenOf({ all: true, filter: { 'label.order': ['7'] } }),
    steering: await tokenOf({ all: true, can: ['cancel', 'signal'] }),
    session: (await plantSession(site.deployment, admin, 'admin', 'expires_at')).secret,
  };
}

/** A fixture's times move, but not those inside a signed JWT. So this gives what it takes to sign one later. */
async function fillIssuer({ admin }) {
  const pair = await generateKeyPair('ES256', { extractable: true });
  const jwks = { keys: [{ ...(await exportJWK(pair.publicKey)), kid: 'k1' }] };
  const settings = { jwks, subject_prefix: 'user:', groups_claim: 'teams', can: ['signal'] };
  await (await Issuer.create()).register(admin, settings);
  const issuedAt = new Date().toISOString();
  await ok(admin.delete('/v1/tokens?subject=user:bob'));
  return { testOnlyKey: await exportJWK(pair.privateKey), issuedAt };
}

async function fillRunControl({ member }) {
  const start = (name, fields = {}) => member.start({ name, timeout_seconds: 86_400, ...fields });
  const parent = await start('parent');
  const child = await start('child', { parent_run_id: parent.id });
  await ok(member.post(`${parent.path}/progress`, { done: 1, total: 4, message: 'Reading' }));
  const signal = await ok(member.post(`${parent.path}/signals`, APPROVAL));

  const cancelled = await start('cancelled');
  await ok(member.post(`${cancelled.path}/cancel`, { reason: 'Wrong month' }));
  const first = await member.record({ status: 'error', name: 'flaky' });
  await member.record({ status: 'success', name: 'flaky', parent_run_id: first.run_id, attempt: 2 });
  return {
    parent: parent.id,
    child: child.id,
    cancelled: cancelled.id,
    firstAttempt: first.run_id,
    signalSeq: signal.seq,
  };
}

/** Leaves one event as a dead letter, one acknowledged, one in an open lease and one waiting. Gives the lease. */
async function fillConsumer({ member }) {
  const call = (route, body) => ok(member.post(`/v1/consumers/billing/${route}`, body));
  const pull = () => call('pull', { limit: 1, wait_seconds: 30, lease_seconds: 3600 });
  await put(member, '/v1/consumers/billing', { filter: { name: ['invoice.*'] }, max_attempts: 1 });
  await member.emit(['dead', 'handled', 'leased', 'waiting'].map((state) => ({ name: `invoice.${state}` })));
  await call('nack', { lease: (await pull()).lease, error: 'No such customer', delay_seconds: 0 });
  await call('ack', { lease: (await pull()).lease });
  return (await pull()).lease;
}

async function fillWebhooks({ site, workspace, admin, member }) {
  const create = (name, fields) =>
    ok(member.post('/v1/webhooks', { url: `${site.receiver.url}/${workspace}/${name}`, ...fields }));
  const reaches = (what, { id }, probe) =>
    eventually(what, async () => probe(await ok(admin.get(`/v1/webhooks/${id}`))));

  const batched = await create('batched', { filter: { name: ['parcel.*'] }, batch_size: 10, headers: WEBHOOK_HEADERS });
  await member.emit([{ name: 'parcel.1' }, { name: 'parcel.2' }]);
  await reaches('a batch', batched, ({ delivered }) => delivered === 2);
  await ok(member.post(`/v1/webhooks/${batched.id}/pause`));

  site.receiver.answer = ({ path }) => (path === `/${workspace}/picky` ? 500 : 200);
  const picky = await create('picky', { filter: { 'label.carrier': ['owl'] }, max_attempts: 2 });
  await member.record({ status: 'success', name: 'posted', labels: { carrier: 'owl' } });
  await reaches('a dead letter', picky, ({ dead_letters }) => dead_letters === 1);
  await member.emit([{ name: 'parcel.3' }, { name: 'parcel.4' }]);

  const slack = await ok(
    admin.post('/v1/webhooks', {
      url: `${site.receiver.url}/${workspace}/slack`,
      filter: { type: ['alert.fired'], name: ['flood'] },
      format: 'slack',
    }),
  );
  return { batched: batched.id, batchedSecret: batched.secret, picky: picky.id, slack: slack.id };
}

async function fillAlerts({ admin }) {
  const window_seconds = 86_400;
  await put(admin, '/v1/alerts/failing', { metric: 'errors', above: 0, window_seconds, filter: { name: ['import'] } });
  await put(admin, '/v1/alerts/flood', { metric: 'count', above: 0, window_seconds, filter: { name: ['flood'] } });
  await eventually('both alerts to be evaluated', async () => {
    const [failing, flood] = await admin.list('alerts');
    return failing.state === 'firing' && flood.evaluated_at;
  });
}

/** Waits for the background work that follows any write to the workspace, so that its answers no longer change. */
export async function settleFormat2({ site, workspace, admin }) {
  const unfolded = `select from runfeed.heads left join runfeed.rollup_cursors using (workspace_id)
    where workspace_id = $1 and seq is distinct from head_seq`;
  await eventually('the rollups', async () => (await site.sql(unfolded, [workspace])).length === 0);
  await eventually('the webhooks', async () =>
    (await admin.list('webhooks')).every(({ state, cursor, head_seq }) => state !== 'active' || cursor === head_seq),
  );
  await eventually("a key's last use", async () =>
    (await admin.list('keys')).some(({ name, last_used_at }) => name === 'idle' && last_used_at),
  );
}

/** Leaves a child that started after its parent's cancel, which only a worker cancels. Gives its id. */
export async function leaveLateChild(admin) {
  const parent = await admin.start({ timeout_seconds: 86_400 });
  await ok(admin.post(`${parent.path}/cancel`, {}));
  return (await admin.start({ parent_run_id: parent.id, timeout_seconds: 86_400 })).id;
}
