// Stores one of everything through the pods of a release. What it returns is plain JSON, so a fixture can hold it.
import { expect } from 'vitest';
import { textFrames } from '../harness/index.js';
import { fillFormat2, leaveLateChild, settleFormat2 } from './format-2/fill.js';
import { clientOf, CONNECTION_URL, eventually, ok, OPERATOR_KEY, put } from './site.js';

export const THREAD = 'ticket-7';

/** Values that a pass through `JSON.parse` or `jsonb` would change or refuse. */
const AWKWARD = String.raw`{"z":9223372036854775807,"a":[1.10,1e400],"nul":"\u0000","half":"\ud800","text":"é😀"}`;

/** Writes with an idempotency key, as `[path, request]`. Each must give its first reply again after the upgrade. */
export const REPEATABLE = [
  ['/v1/events', { raw: `{"name":"awkward","idempotency_key":"item-1","data":${AWKWARD}}` }],
  ['/v1/runs', { body: [{ status: 'success' }, { status: 'cancelled' }], headers: { 'idempotency-key': 'batch-1' } }],
];

export const OUTCOME = { status: 'success', rows: 1, labels: { ended: 'well' } };

/** Fills a new workspace and waits for its background work, so that its answers no longer change. */
export async function fill(site, pods, workspace, format) {
  const operator = clientOf(pods, OPERATOR_KEY);
  const admin = await operator.createWorkspace(workspace);
  const member = await admin.createKey('acme');
  const context = { site, workspace, operator, admin, member };
  const stored = {
    workspace,
    secrets: { admin: admin.key.secret, member: member.key.secret, ...(await fillAccess(context)) },
    firstReplies: await fillLog(context),
    runs: await fillLongRuns(context),
    mcpSession: await fillMcp(context),
  };
  await fillQueries(context);
  if (format >= 2) {
    const { secrets, ...format2 } = await fillFormat2(context);
    Object.assign(stored, { format2, secrets: { ...stored.secrets, ...secrets } });
  }
  // A workspace with its own retention puts no run in a partition, so its limits come after most of its runs.
  await fillTenancy(context);
  stored.webhooks = await fillWebhooks(context);
  await eventually('all jobs to end', async () => (await admin.list('jobs', { state: 'pending' })).length === 0);
  const isStamped = async () =>
    (await operator.page({ last: 1, name: 'order.placed' })).events[0]?.workspace_id === workspace;
  await eventually('the last event to have a position', isStamped);
  if (format >= 2) await settleFormat2(context);
  return { ...stored, head: await admin.head(), position: await operator.head() };
}

async function fillAccess({ operator, admin, workspace }) {
  const secretOf = async (client, name, fields = {}) => (await client.createKey(name, fields)).key.secret;
  const tokenOf = async (grant) => (await ok(admin.post('/v1/tokens', { ttl_seconds: 86_400, ...grant }))).token;
  const tomorrow = new Date(Date.now() + 86_400_000).toISOString();
  const secrets = {
    expiring: await secretOf(admin, 'expiring', { read_only: true, expires_at: tomorrow }),
    inGrace: await secretOf(admin, 'rotated'),
    rotated: await admin.rotateKey('rotated', { grace_seconds: 86_400 }),
    revoked: await secretOf(admin, 'revoked'),
    token: await tokenOf({ subject: 'acme', filter: { status: ['error'] } }),
    revokedToken: await tokenOf({ subject: 'user:42' }),
  };
  await admin.revokeKey('revoked');
  await ok(admin.delete('/v1/tokens?subject=user:42'));

  const doomed = await operator.createWorkspace(`${workspace}-deleted`);
  await doomed.record();
  await ok(operator.delete(`/v1/workspaces/${workspace}-deleted`));
  const isPurged = ({ name }) => name === `${workspace}-deleted`;
  await eventually('the purge', async () =>
    (await operator.in('_system').readLog({ type: 'workspace.purged' })).some(isPurged),
  );
  return { ...secrets, ofDeletedWorkspace: doomed.key.secret };
}

async function fillLog({ site, workspace, admin, member }) {
  const traceparent = '00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01';
  const query = { status: 'success', query: 'orders', version: 3, connection_name: 'db', rows: 38, duration_ms: 12 };
  await ok(member.post('/v1/runs', { ...query, labels: { region: 'eu' } }, { traceparent }));
  await admin.record({ status: 'error', error: 'a\0b', code: 'broken', visible_to: ['acme', 'globex'] });
  await admin.emit({ type: 'change', resource: 'order', resource_id: '7', visible_to: ['*'] });
  const firstReplies = [];
  for (const [path, request] of REPEATABLE) {
    const { status, text } = await member.request('POST', path, request);
    expect(status, text).toBe(201);
    firstReplies.push(text);
  }

  // The second call reuses an idempotency key for other content, so the relay sets it aside.
  for (const name of ['staged', 'conflicting']) {
    await site.sql('select runfeed.emit($1, $2::text)', [workspace, JSON.stringify({ name, idempotency_key: 'sql' })]);
  }
  const setAside = 'select from runfeed.set_aside where workspace_id = $1';
  await eventually('a row to be set aside', async () => (await site.sql(setAside, [workspace])).length > 0);
  return firstReplies;
}

async function fillLongRuns({ site, admin, member }) {
  const sealed = await member.start({ name: 'sealed', thread_id: THREAD });
  await sealed.native(textFrames('It ships ', 'today.'));
  await sealed.finish(OUTCOME);
  await sealed.sealed();

  const running = await member.start({ name: 'running', thread_id: THREAD, timeout_seconds: 86_400 });
  await running.step({ index: 0, name: 'look-up', status: 'running' });
  await running.step({ index: 0, name: 'look-up', status: 'success', data: { order: 1042 } });
  await running.native(textFrames('Half ', 'done.').slice(0, 3));
  await running.delta(0, 'Half ');
  await member.emit({ name: 'handover', run_id: running.id });

  // A constraint makes this run's seal fail, and the job skips the back-off of all but its last attempt.
  const unsealed = await member.start({ name: 'unsealed' });
  await unsealed.step({ index: 0, name: 'only', status: 'success' });
  await site.sql(`alter table runfeed.canonical_events add constraint broken check (run_id <> '${unsealed.id}')`);
  await unsealed.finish();
  const hurry = 'update runfeed.jobs set attempts = 9, due_at = now() where id = $1 and attempts between 1 and 8';
  await eventually('a dead job', async () => {
    await site.sql(hurry, [unsealed.id]);
    return (await admin.list('jobs', { state: 'dead' })).length > 0;
  });
  await site.sql('alter table runfeed.canonical_events drop constraint broken');
  return { sealed: sealed.id, running: running.id, unsealed: unsealed.id };
}

/** Subscribes as MCP's 2025 revisions do, which is the kind of subscription that is stored. */
async function fillMcp({ member }) {
  const call = async (method, params, session = undefined) => {
    const headers = { accept: 'application/json, text/event-stream', 'mcp-session-id': session };
    const reply = await member.post('/mcp', { jsonrpc: '2.0', id: 1, method, params }, headers);
    expect(reply.text).toContain('"result"');
    return reply.headers['mcp-session-id'];
  };
  const clientInfo = { name: 'release-check', version: '1' };
  const session = await call('initialize', { protocolVersion: '2025-06-18', capabilities: {}, clientInfo });
  await call('resources/subscribe', { uri: `runfeed://threads/${THREAD}` }, session);
  return session;
}

async function fillTenancy({ operator, admin, workspace }) {
  await put(operator, `/v1/workspaces/${workspace}/limits`, {
    writes_per_second: 500,
    max_streams: 200,
    max_streams_per_key: 50,
    event_retention_seconds: 604_800,
    run_retention_seconds: 31_536_000,
  });
  await admin.record({ status: 'success', key_name: 'forgotten', name: 'private' });
  await ok(admin.delete('/v1/subjects/forgotten'));
  await eventually('the erasure', async () => (await admin.readLog({ type: 'subject.erased' })).length > 0);
}

/** Gives a workspace the saved query `numbers`, and a folder of its own name for exports. */
async function saveQuery(operator, admin, workspace) {
  await ok(operator.in(workspace).post('/v1/connections', { name: 'db', url: CONNECTION_URL }));
  await put(operator.in(workspace), '/v1/destinations', { destinations: [`${workspace}/`] });
  await ok(admin.post('/v1/queries', { name: 'numbers', connection: 'db', sql: 'select 1 as n', keys: ['*'] }));
}

async function fillQueries({ operator, admin, member, workspace }) {
  await saveQuery(operator, admin, workspace);
  const secondVersion = {
    name: 'numbers',
    connection: 'db',
    description: 'Counts up.',
    sql: `select n, :caller as caller, 'secret' as email from generate_series(1, :count) n`,
    params: { count: { type: 'integer', default: 2 } },
    keys: ['acme'],
    mask: ['email'],
    timeout_seconds: 20,
    max_rows: 100,
  };
  await ok(admin.post('/v1/queries', secondVersion));
  await ok(admin.post('/v1/queries', { name: 'deleted', connection: 'db', sql: 'select 1' }));
  await ok(admin.delete('/v1/queries/deleted'));
  await ok(member.get('/q/numbers'));
  const onLeapDays = { cron: '0 0 29 2 *', timezone: 'Europe/Berlin' };
  const output = { format: 'csv', destination: `${workspace}/numbers.csv` };
  const call = { query: 'numbers', params: { count: 1 }, key_name: 'acme' };
  await ok(admin.post('/v1/exports', { name: 'leap', ...call, ...onLeapDays, ...output }));
  await ok(admin.post('/v1/exports/leap/run'));
  await eventually('the export', async () => (await admin.list('runs', { source: 'export' })).length > 0);
}

async function fillWebhooks({ site, workspace, admin, member }) {
  const create = (client, name) =>
    ok(
      client.post('/v1/webhooks', { url: `${site.receiver.url}/${workspace}/${name}`, filter: { name: ['order.*'] } }),
    );
  const active = await create(member, 'active');
  const paused = await create(admin, 'paused');
  await ok(admin.post(`/v1/webhooks/${paused.id}/pause`));
  const rotated = await ok(member.post(`/v1/webhooks/${active.id}/rotate`, { grace_seconds: 86_400 }));

  // The endpoint refuses the first attempt, so that both a failure and a delivery are stored.
  let attempts = 0;
  site.receiver.answer = ({ path }) => (path === `/${workspace}/active` && attempts++ === 0 ? 500 : 200);
  await member.emit({ name: 'order.placed' });
  await eventually('the delivery to be saved', async () => {
    const { cursor, head_seq, delivered } = await ok(member.get(`/v1/webhooks/${active.id}`));
    const saved = await ok(member.get(`/v1/webhooks/${active.id}/attempts`));
    return cursor === head_seq && delivered === 1 && saved.attempts.length === 2;
  });
  return {
    active: active.id,
    paused: paused.id,
    secrets: [active.secret, rotated.secret],
    pausedSecret: paused.secret,
  };
}

/** Leaves work of every kind undone in a new workspace. No relay and no worker may be running. */
export async function leaveBacklog(site, pods, workspace, format) {
  const operator = clientOf(pods, OPERATOR_KEY);
  const admin = await operator.createWorkspace(workspace);
  const url = `${site.receiver.url}/${workspace}`;
  const webhook = await ok(admin.post('/v1/webhooks', { url, filter: { name: ['staged'] } }));
  await site.sql(`select runfeed.emit($1, '{"name": "staged"}'::text)`, [workspace]);

  const run = await admin.start();
  await run.native(textFrames('Sealed later.'));
  await run.finish();
  const toErase = await admin.record({ status: 'success', key_name: 'forgotten' });
  await ok(admin.delete('/v1/subjects/forgotten'));
  await saveQuery(operator, admin, workspace);
  const output = { format: 'csv', destination: `${workspace}/numbers.csv` };
  await ok(admin.post('/v1/exports', { name: 'leap', query: 'numbers', cron: '0 0 29 2 *', ...output }));
  const exported = await ok(admin.post('/v1/exports/leap/run'));
  await ok(operator.post('/v1/workspaces', { id: `${workspace}-deleted` }));
  await ok(operator.delete(`/v1/workspaces/${workspace}-deleted`));
  const toCancel = format >= 2 ? await leaveLateChild(admin) : null;

  const pending = await site.sql(`select distinct kind from runfeed.jobs where state = 'pending' order by kind`);
  expect(pending.map(({ kind }) => kind)).toEqual(['erase_subject', 'purge_workspace', 'run_export', 'seal_run']);
  return {
    workspace,
    secret: admin.key.secret,
    webhookSecret: webhook.secret,
    toSeal: run.id,
    toCancel,
    toErase: toErase.run_id,
    exportRun: exported.run_id,
  };
}
