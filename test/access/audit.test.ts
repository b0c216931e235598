// Every changing route of the management API writes an audit event. A route with no row here fails the first test.
import { expect, test } from 'vitest';
import { Issuer, plantSession } from '../harness/index.js';
import { NEVER, useShop } from '../harness/shop.js';

const shop = await useShop({ env: { RUNFEED_WEBHOOK_ALLOW_CIDRS: '127.0.0.1' } });
const { deployment } = shop;

const NOT_AUDITED = {
  'It saves nothing': [
    'POST /v1/keys/check',
    'POST /v1/issuers/check',
    'POST /v1/webhooks/check',
    'POST /v1/connections/check',
    'POST /v1/queries/check',
    'POST /v1/alerts/preview',
    'POST /v1/queries/{name}/impact',
  ],
  'It writes runs and events, which name their writer themselves': [
    'POST /v1/events',
    'POST /v1/runs',
    'POST /v1/traces',
    ...['steps', 'finish', 'deltas', 'native', 'progress', 'cancel', 'signals'].map(
      (part) => `POST /v1/runs/{id}/${part}`,
    ),
  ],
  'It passes a run from one of its writers to another': ['POST /v1/runs/{id}/wait', 'POST /v1/runs/{id}/take'],
  'It is how a consumer reads': ['pull', 'ack', 'nack', 'extend'].map((part) => `POST /v1/consumers/{name}/${part}`),
  'A backend makes one for each page view, and it gives no more than its key has': ['POST /v1/tokens'],
  'MCP only reads, steers runs and runs queries': ['POST /mcp', 'DELETE /mcp'],
};

const HOOK = { url: 'http://127.0.0.1:1/', filter: { name: ['never'] } };
const QUERY = { name: 'it', connection: 'shop', sql: 'select 1 as n' };
const ALERT = { metric: 'count', above: 1000, window_seconds: 60 };
const exportOf = ({ id }) => ({ name: 'it', query: 'it', cron: NEVER, format: 'csv', destination: `${id}/it` });
const issuerBody = async () => {
  const { issuer, audience, jwk } = await Issuer.create();
  return { issuer, audience, jwks: { keys: [jwk] } };
};

// Each of these prepares a new workspace `w`, and gives the values of the route's parameters. A `{name}` is "it" by default.
const made = (route, body) => (w) => call(w, route, body);
const key = made('POST /v1/keys', { name: 'it', role: 'member' });
const issuer = made('PUT /v1/issuers/{name}', issuerBody);
const webhook = made('POST /v1/webhooks', HOOK);
const consumer = made('PUT /v1/consumers/{name}', {});
const alert = made('PUT /v1/alerts/{name}', ALERT);
const query = made('POST /v1/queries', QUERY);
const scheduled = (w) => query(w).then(() => call(w, 'POST /v1/exports', exportOf));
const paused = async (w) => call(w, 'POST /v1/webhooks/{id}/pause', undefined, await webhook(w));
const token = (w) => call(w, 'POST /v1/tokens', { subject: 'ann' }).then(() => ({ search: { subject: 'ann' } }));
const itself = ({ id }) => ({ id });
const connection = () => ({ name: 'shop' });

const deadLetterOf = (cursor) => async (w) => {
  const parameters = await cursor(w);
  await deployment.sql(
    `insert into runfeed.dead_letters (subscription_id, seq, workspace_id, type, visible_to, attempts, envelope)
     select id, 1, workspace_id, 'app', '{}', 1, '{}' from runfeed.subscriptions where workspace_id = $1`,
    [w.id],
  );
  return { ...parameters, seq: 1 };
};

async function setAside({ id }) {
  await deployment.sql(`do $$ begin
    perform runfeed.emit('${id}', '{"name": "late"}');
    perform runfeed.set_aside_rows(array(select id from runfeed.staged where workspace_id = '${id}'), 'A fault.', true);
  end $$`);
  return (await deployment.sql('select id from runfeed.set_aside where workspace_id = $1', [id]))[0];
}

async function personWithWebhook({ admin }) {
  const { client, headers } = await plantSession(deployment, admin, 'admin');
  await client.post('/v1/webhooks', HOOK, headers);
  return { name: client.name };
}

async function deadJob({ id }) {
  const sql = `insert into runfeed.background_jobs (id, kind, workspace_id, input, state)
    values (gen_random_uuid(), 'test_webhook', $1, '{}', 'dead') returning id`;
  return (await deployment.sql(sql, [id]))[0];
}

/** Each row has the event's type, the request's body or a function of `w` that gives it, and what must be there first. */
const AUDITED = {
  'POST /v1/workspaces': ['workspace.created', ({ id }) => ({ id: `${id}-2` })],
  'PUT /v1/workspaces/{id}': ['workspace.created', undefined, ({ id }) => ({ id: `${id}-2` })],
  'PUT /v1/workspaces/{id}/limits': ['workspace.limits_set', { max_streams: 5 }, itself],
  'DELETE /v1/workspaces/{id}': ['workspace.deleted', undefined, itself],
  'DELETE /v1/subjects/{subject}': ['subject.erasure_requested', undefined, () => ({ subject: 'ann' })],
  'POST /v1/subjects/erase': ['subject.erasure_requested', { subjects: ['ann'] }],
  'POST /v1/usage/dropped': ['writes.dropped', { count: 1, idempotency_key: 'once' }],
  'POST /v1/jobs/{id}/retry': ['job.retried', undefined, deadJob],
  'POST /v1/set-aside/rows/{id}/replay': ['set_aside.replayed', undefined, setAside],
  'DELETE /v1/set-aside/rows/{id}': ['set_aside.discarded', undefined, setAside],

  'POST /v1/keys': ['key.created', { name: 'it', role: 'member' }],
  'PATCH /v1/keys/{name}': ['key.changed', { read_only: true }, key],
  'POST /v1/keys/{name}/rotate': ['key.rotated', {}, key],
  'DELETE /v1/keys/{name}': ['key.revoked', undefined, key],
  'POST /v1/keys/{name}/hand-over': ['person.handed_over', { to: 'admin' }, personWithWebhook],
  'DELETE /v1/tokens': ['tokens.revoked', undefined, token],
  'PUT /v1/issuers/{name}': ['issuer.saved', issuerBody],
  'DELETE /v1/issuers/{name}': ['issuer.deleted', undefined, issuer],

  'POST /v1/webhooks': ['webhook.created', HOOK],
  'PATCH /v1/webhooks/{id}': ['webhook.changed', { batch_size: 2 }, webhook],
  'DELETE /v1/webhooks/{id}': ['webhook.deleted', undefined, webhook],
  'POST /v1/webhooks/{id}/pause': ['webhook.paused', undefined, webhook],
  'POST /v1/webhooks/{id}/resume': ['webhook.resumed', undefined, paused],
  'POST /v1/webhooks/{id}/rewind': ['webhook.rewound', { after_seq: 0 }, webhook],
  'POST /v1/webhooks/{id}/rotate': ['webhook.rotated', {}, webhook],
  'POST /v1/webhooks/{id}/test': ['webhook.tested', undefined, webhook],
  'POST /v1/webhooks/{id}/dead-letters/retry': ['webhook.dead_letters_retried', {}, deadLetterOf(paused)],
  'DELETE /v1/webhooks/{id}/dead-letters/{seq}': ['webhook.dead_letter_deleted', undefined, deadLetterOf(webhook)],

  'PUT /v1/consumers/{name}': ['consumer.saved', {}],
  'DELETE /v1/consumers/{name}': ['consumer.deleted', undefined, consumer],
  'POST /v1/consumers/{name}/rewind': ['consumer.rewound', { after_seq: 0 }, consumer],
  'POST /v1/consumers/{name}/dead-letters/retry': ['consumer.dead_letters_retried', {}, deadLetterOf(consumer)],
  'DELETE /v1/consumers/{name}/dead-letters/{seq}': ['consumer.dead_letter_deleted', undefined, deadLetterOf(consumer)],

  'PUT /v1/alerts/{name}': ['alert.saved', ALERT],
  'DELETE /v1/alerts/{name}': ['alert.deleted', undefined, alert],
  'POST /v1/alerts/{name}/mute': ['alert.muted', { for_seconds: 60 }, alert],
  'POST /v1/alerts/{name}/unmute': ['alert.unmuted', undefined, alert],

  'POST /v1/connections': ['connection.created', () => ({ name: 'it', url: shop.readerUrl })],
  'PUT /v1/connections/{name}': ['connection.changed', () => ({ url: shop.readerUrl }), connection],
  'DELETE /v1/connections/{name}': ['connection.deleted', undefined, connection],
  'POST /v1/queries': ['saved_query.saved', QUERY],
  'PATCH /v1/queries/{name}/versions/{version}': ['saved_query.access_changed', { access: 'retired' }, query],
  'DELETE /v1/queries/{name}': ['saved_query.deleted', undefined, query],
  'POST /v1/exports': ['export.saved', exportOf, query],
  'POST /v1/exports/{name}/run': ['export.run_requested', undefined, scheduled],
  'DELETE /v1/exports/{name}': ['export.deleted', undefined, scheduled],
  'PUT /v1/destinations': ['workspace.destinations_set', { destinations: [] }],
};

/** Sends the request with the operator's key. `search` is its query string. */
async function send(w, route, given, { search, ...parameters } = {}) {
  const [method, pattern] = route.split(' ');
  const path = pattern.replace(/{(\w+)}/g, (_, name) => parameters[name] ?? 'it');
  const body = typeof given === 'function' ? await given(w) : given;
  return w.operator.request(method, path, { body, query: search });
}

async function call(...request) {
  const { status, text, body } = await send(...request);
  expect(status, text).toBeLessThan(300);
  return body;
}

test('every route that is no GET has one row', async () => {
  const { paths } = (await deployment.operator.get('/openapi.json')).body;
  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods).flatMap((method) => (method === 'get' ? [] : `${method.toUpperCase()} ${path}`)),
  );
  expect([...Object.keys(AUDITED), ...Object.values(NOT_AUDITED).flat()].toSorted()).toEqual(routes.toSorted());
});

test.each(Object.entries(AUDITED))('%s writes its audit event', async (route, [type, body, prepare]) => {
  const w = await shop.workspace();
  const parameters = await prepare?.(w);
  const sql = `select id, envelope::json ->> 'actor' as actor from (select seq || ' ' || workspace_id as id, * from runfeed.events) e
    where type = $1 and workspace_id in ($2, $2 || '-2', '_system')`;
  const before = new Set((await deployment.sql(sql, [type, w.id])).map(({ id }) => id));

  await call(w, route, body, parameters);
  const written = (await deployment.sql(sql, [type, w.id])).filter(({ id }) => !before.has(id));
  expect(written).toMatchObject([{ actor: '_system/operator' }]);
});

test.each([
  ['DELETE /v1/set-aside/rows/{id}', 'set_aside'],
  ['DELETE /v1/webhooks/{id}/dead-letters/{seq}', 'dead_letters'],
])('%s discards nothing if its event cannot be written, and writes none for nothing', async (route, table) => {
  const [[type, , prepare], w] = [AUDITED[route], await shop.workspace()];
  const parameters = await prepare(w);
  const rule = `check (type <> '${type}' or workspace_id <> '${w.id}') not valid`;
  await deployment.sql(`alter table runfeed.events add constraint refused ${rule}`);
  expect((await send(w, route, undefined, parameters)).status).toBe(500);
  await deployment.sql('alter table runfeed.events drop constraint refused');
  expect(await deployment.sql(`select from runfeed.${table} where workspace_id = $1`, [w.id])).toHaveLength(1);

  await call(w, route, undefined, parameters);
  expect((await send(w, route, undefined, parameters)).status).toBe(404);
  expect(await w.admin.readLog({ type })).toHaveLength(1);
  expect(await w.acme.readLog({ type })).toEqual([]);
});
