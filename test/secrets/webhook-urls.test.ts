import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { start } from '../cli/runfeed.js';
import { plantSession, Receiver, scratchDir, waitFor } from '../harness/index.js';
import { useDeployment } from '../harness/vitest.js';

const CREDENTIAL = 'cr3dential';

const deployment = useDeployment({ env: { RUNFEED_WEBHOOK_ALLOW_CIDRS: '127.0.0.1', RUNFEED_LOG_LEVEL: 'debug' } });

/** A member's webhook that has been moved once, and has a failed attempt and a dead letter. */
async function failingWebhook() {
  const receiver = await Receiver.start(() => 500);
  onTestFinished(() => receiver.close());
  const admin = await deployment.operator.createWorkspace();
  const owner = await admin.createKey('owner');
  const url = `${receiver.url}/services/${CREDENTIAL}?t=${CREDENTIAL}`;
  const { id } = (await owner.post('/v1/webhooks', { url: `${url}-first`, max_attempts: 1 })).body;
  const path = `/v1/webhooks/${id}`;
  expect((await owner.request('PATCH', path, { body: { url } })).body).toMatchObject({ url });
  await owner.emit();
  await waitFor('a dead letter', async () => (await owner.get(path)).body.dead_letters === 1, { intervalMs: 50 });
  expect(receiver.url + receiver.requests[0].path).toBe(url);
  return { admin, owner, id, path, url, origin: receiver.url };
}

const runfeed = (client, ...args) => start(deployment.all('core')[0].url, client, args).finished();

test('the whole URL is shown to exactly those who may change the webhook', async () => {
  const { admin, owner, path, url, origin } = await failingWebhook();
  const system = deployment.operator.in('_system');
  const asAdmin = (name, fields) => admin.createKey(name, { role: 'admin', ...fields });
  const person = await plantSession(deployment, admin, 'admin');
  const callers = {
    owner: { client: owner },
    admin: { client: admin },
    operator: { client: deployment.operator },
    person,
    'read-only admin': { client: await asAdmin('wall', { read_only: true }) },
    'read-only operator': { client: await system.createKey('wall', { role: 'operator', read_only: true }) },
    'admin without manage': { client: await asAdmin('reader', { scopes: ['read', 'write', 'tokens'] }) },
    'admin without read': { client: await asAdmin('manager', { scopes: ['manage', 'write', 'tokens'] }) },
    'other member': { client: await admin.createKey('other') },
    token: { client: await admin.createToken({ all: true }) },
  };
  const shownTo = async ({ client, headers }) => {
    const send = (method, to, body) => client.in(admin.workspace).request(method, to, { headers, body });
    const [one, all] = [await send('GET', path), await send('GET', '/v1/webhooks')];
    const mayChange = (await send('PATCH', path, {})).status === 200;
    expect([one, all].map(({ text }) => text.includes(CREDENTIAL))).toEqual([mayChange, mayChange]);
    return one.status === 200 ? [one.body.url, one.body.url_hidden] : one.status;
  };
  const [whole, hidden] = [
    [url, false],
    [origin, true],
  ];
  const shown = {};
  for (const [name, caller] of Object.entries(callers)) shown[name] = await shownTo(caller);
  expect(shown).toEqual({
    owner: whole,
    admin: whole,
    operator: whole,
    person: whole,
    'read-only admin': hidden,
    'read-only operator': hidden,
    'admin without manage': 403,
    'admin without read': 403,
    'other member': 404,
    token: 403,
  });

  expect((await admin.request('PATCH', '/v1/keys/owner', { body: { read_only: true } })).status).toBe(200);
  await waitFor('the key to be read-only', async () => (await owner.get('/v1/me')).body.read_only);
  expect(await shownTo(callers.owner)).toEqual(hidden);
});

test('no table, audit event, attempt, dead letter, command or log gives more than its origin', async () => {
  const { admin, id, path, origin } = await failingWebhook();
  const wall = await admin.createKey('wall', { role: 'admin', read_only: true });
  const texts = [];
  for (const tail of ['attempts', 'dead-letters']) texts.push((await wall.get(`${path}/${tail}`)).text);
  expect(await wall.readLog({ type: 'webhook.*' })).toMatchObject([
    { data: { origin } },
    { data: { origin, fields: ['url'] } },
  ]);

  const dir = await scratchDir();
  onTestFinished(dir.remove);
  const file = join(dir.path, 'runfeed.yaml');
  await writeFile(file, `workspaces: { ${admin.workspace}: { webhooks: {} } }`);
  const plan = await runfeed(wall, 'apply', '-f', file, '--dry-run', '--prune');
  expect(plan).toMatchObject({ code: 1, stderr: expect.stringContaining('read-only') });
  const { stdout } = await runfeed(wall, 'webhooks', 'show', id);
  expect(stdout).toContain(origin);
  texts.push(stdout, plan.stdout, plan.stderr, deployment.services[0].logs);

  for (const { tablename } of await deployment.sql(`select tablename from pg_tables where schemaname = 'runfeed'`))
    texts.push(JSON.stringify(await deployment.sql(`select t::text from runfeed.${tablename} t`)));
  expect(texts.filter((text) => text.includes(CREDENTIAL))).toEqual([]);
});

test('apply repairs a webhook whose URL no key opens, and makes no second one', async () => {
  const admin = await deployment.operator.createWorkspace();
  const url = `http://127.0.0.1:1/${CREDENTIAL}`;
  const { id } = (await admin.post('/v1/webhooks', { url, filter: { name: ['never'] } })).body;
  await deployment.sql(`update runfeed.subscriptions set url = 'v2.lost.AAAA' where id = $1`, [id]);

  const dir = await scratchDir();
  onTestFinished(dir.remove);
  const file = join(dir.path, 'runfeed.yaml');
  const webhooks = { chat: { url, filter: { name: ['never'] } } };
  await writeFile(file, JSON.stringify({ workspaces: { [admin.workspace]: { webhooks } } }));
  expect(await runfeed(admin, 'apply', '-f', file)).toMatchObject({ code: 0 });
  expect(await admin.list('webhooks')).toMatchObject([{ id, url, url_hidden: false }]);
});
