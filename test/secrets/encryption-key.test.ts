import { createCipheriv, hkdfSync, randomBytes } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { Command, Deployment, isSigned, Receiver } from '../harness/index.js';

const [KEY, OTHER_KEY, OPERATOR_KEY] = ['first', 'other', 'operator'].map((word) => `test-only-${word}-`.repeat(3));
const PATH = '/services/T0/cr3dential';

/** A deployment whose pods are stopped, with one webhook that has a header. */
async function stoppedSite() {
  const env = { RUNFEED_ENCRYPTION_KEY: KEY, RUNFEED_WEBHOOK_ALLOW_CIDRS: '127.0.0.1' };
  const [deployment, receiver] = await Promise.all([new Deployment({ env }).start(), Receiver.start()]);
  onTestFinished(() => deployment.stop());
  onTestFinished(() => receiver.close());
  const [pod] = deployment.services;
  const admin = await deployment.operator.createWorkspace();
  const settings = { url: receiver.url + PATH, headers: { authorization: 'Bearer t0ken' } };
  const { id, secret } = (await admin.post('/v1/webhooks', settings)).body;
  await pod.kill();

  const run = async (command, more) => {
    const result = await new Command([command], { ...deployment.env, PORT: 0, ...more }).finished();
    for (const hidden of [KEY, OTHER_KEY, OPERATOR_KEY, PATH]) expect(result.output).not.toContain(hidden);
    return result;
  };
  const rows = () => deployment.sql('select url, secret, old_secret, headers from runfeed.subscriptions order by id');
  const store = (column, value) => deployment.sql(`update runfeed.subscriptions set ${column} = $1`, [value]);
  const expectDelivery = async (signingSecret = secret) => {
    expect((await admin.post(`/v1/webhooks/${id}/test`)).body).toMatchObject({ ok: true });
    expect(receiver.requests.at(-1)).toMatchObject({ path: PATH, headers: settings.headers });
    expect(isSigned(receiver.requests.at(-1), signingSecret)).toBe(true);
  };
  return { deployment, pod, admin, id, secret, settings, run, rows, store, expectDelivery };
}

/** Encrypts as storage formats 1 and 2 did. */
function asReleased(text, key, owner) {
  const nonce = randomBytes(12);
  const derived = Buffer.from(hkdfSync('sha256', key, '', 'runfeed vault', 32));
  const cipher = createCipheriv('aes-256-gcm', derived, nonce).setAAD(Buffer.from(owner));
  return `v1.${Buffer.concat([nonce, cipher.update(text), cipher.final(), cipher.getAuthTag()]).toString('base64url')}`;
}

test('cores and workers need the encryption key, and the other roles do not', async () => {
  const deployment = await new Deployment({ roles: [], env: { RUNFEED_ENCRYPTION_KEY: '' } }).start();
  onTestFinished(() => deployment.stop());
  for (const command of ['core', 'worker', 'serve', 'doctor']) {
    const { code, output } = await new Command([command], { ...deployment.env, PORT: 0 }).finished();
    expect(code, output).toBe(1);
    expect(output).toMatch(/RUNFEED_ENCRYPTION_KEY is not set.*openssl rand -hex 32.*RUNFEED_OPERATOR_KEY/s);
    expect(output).not.toMatch(/^\s+at /m);
  }
  await Promise.all(['gateway', 'relay'].map((role) => deployment.add(role)));
});

test('a secret under the operator key stops the start and changes nothing, until that key is listed', async () => {
  const site = await stoppedSite();
  await site.store('secret', asReleased(site.secret, OPERATOR_KEY, site.id));
  await site.store('url', `clear.${site.settings.url}`);
  const before = await site.rows();

  for (const command of ['core', 'worker', 'doctor']) {
    const { code, output } = await site.run(command, { RUNFEED_OPERATOR_KEY: OPERATOR_KEY });
    expect(code, output).toBe(1);
    expect(output).toMatch(/No key .*opens the secrets of 1 .*after a comma.*RUNFEED_OPERATOR_KEY/s);
    if (command !== 'doctor') expect(output).toContain(`${site.admin.workspace}: webhooks/${site.id}`);
  }
  expect(await site.run('reencrypt', { RUNFEED_ENCRYPTION_KEY: OTHER_KEY })).toMatchObject({ code: 1 });
  expect(await site.rows()).toEqual(before);

  await site.pod.start({ RUNFEED_ENCRYPTION_KEY: `${KEY},${OPERATOR_KEY}` });
  expect(JSON.stringify(await site.rows())).not.toContain(PATH);
  await site.pod.restart({ RUNFEED_ENCRYPTION_KEY: KEY });
  await site.expectDelivery();
});

test('reencrypt moves every secret to the first key, also from an operator key that cannot be listed', async () => {
  const site = await stoppedSite();
  const withComma = `${OPERATOR_KEY},1`;
  await site.store('secret', asReleased(site.secret, withComma, site.id));
  const keys = { RUNFEED_ENCRYPTION_KEY: `${OTHER_KEY},${KEY}`, RUNFEED_OPERATOR_KEY: withComma };
  expect(await site.run('reencrypt', keys)).toMatchObject({ code: 0, output: expect.stringMatching(/: 3\n/) });

  expect(await site.run('worker', { RUNFEED_ENCRYPTION_KEY: KEY })).toMatchObject({ code: 1 });
  await site.pod.start({ RUNFEED_ENCRYPTION_KEY: OTHER_KEY });
  await site.expectDelivery();
});

test('roles that start at once encrypt many pages of URLs between them', async () => {
  const { deployment, admin, settings } = await stoppedSite();
  await deployment.sql(
    `insert into runfeed.subscriptions (id, workspace_id, key_workspace_id, key_name, url, filter, secret, cursor, owed_seq,
       kind, origin, header_names, batch_size, format)
     select gen_random_uuid(), workspace_id, key_workspace_id, key_name, $1::text || n, filter, secret, cursor, owed_seq,
       kind, origin, header_names, batch_size, format
     from runfeed.subscriptions, generate_series(1, 450) n`,
    [`clear.${settings.url}/`],
  );
  const [core] = await Promise.all(['core', 'worker'].map((role) => deployment.add(role)));
  expect(await deployment.sql(`select from runfeed.subscriptions w where w::text like $1`, [`%${PATH}%`])).toEqual([]);
  const urls = (await admin.via({ core }).list('webhooks')).map(({ url }) => url);
  expect(new Set(urls.filter((url) => url.startsWith(settings.url))).size).toBe(451);
});

test('after a key is lost, the operator can insist on a start, and the webhook can be repaired', async () => {
  const { pod, admin, id, settings, run, expectDelivery } = await stoppedSite();
  const insisting = { RUNFEED_ENCRYPTION_KEY: OTHER_KEY, RUNFEED_ALLOW_LOST_SECRETS: 'true' };
  expect((await run('doctor', insisting)).output).toMatch(/^warn +Secrets/m);
  await pod.start(insisting);
  const path = `/v1/webhooks/${id}`;
  expect((await admin.get(path)).body).toMatchObject({ url: new URL(settings.url).origin, url_hidden: true });
  expect((await admin.post(`${path}/test`)).body.error).toContain('RUNFEED_ENCRYPTION_KEY');
  expect(pod.logs).toContain(`webhooks/${id}`);

  expect((await admin.request('PATCH', path, { body: settings })).body).toMatchObject({ url: settings.url });
  // The secret that this rotation replaces stays in the table, and nothing opens it.
  const { secret } = (await admin.post(`${path}/rotate`, { grace_seconds: 0 })).body;
  await pod.restart({ RUNFEED_ALLOW_LOST_SECRETS: '' });
  await expectDelivery(secret);
});
