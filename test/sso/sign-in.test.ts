import { afterAll, beforeAll, expect, test } from 'vitest';
import { accessibilityFaults, eventually, live, PHONE, titles, useConsole } from '../console/browser.js';
import { overflowOf } from '../console/management.js';
import { freePort } from '../harness/index.js';
import { expectProblem, useDeployment, watch } from '../harness/vitest.js';
import { startProvider } from './provider.js';

const deployment = useDeployment({ roles: [] });
const { visit } = useConsole(deployment);
let provider, front, core, gateway, shop, bank;

beforeAll(async () => {
  const PORT = await freePort();
  provider = await startProvider(`http://127.0.0.1:${PORT}`);
  const env = {
    ...provider.env,
    RUNFEED_CORS_ORIGINS: '*',
    RUNFEED_OIDC_ROLES: 'platform=operator,lost=admin:nowhere,owners=admin:shop,staff=member:shop,tellers=admin:bank',
  };
  // The cores start while the provider is down, and the second gateway knows nothing of it.
  [front, core, gateway] = await Promise.all([
    deployment.add('serve', { ...env, PORT }),
    deployment.add('core', env),
    deployment.add('gateway'),
  ]);
  const operator = deployment.operator.via({ core: front, gateway: front });
  [shop, bank] = [await operator.createWorkspace('shop'), await operator.createWorkspace('bank')];
});
afterAll(() => provider?.close());

const start = (search = '', options = {}) => visit(search, { origin: front.url, ...options });
const begin = (page) => page.getByRole('link', { name: 'Sign in with single sign-on' }).click();
const alertOf = (page) => page.getByRole('alert').textContent();
const cookieOf = async (page) => (await page.context().cookies()).find(({ name }) => name === 'runfeed_session');

async function logIn(page, sub) {
  await page.getByLabel('Account').fill(sub);
  await page.getByRole('button', { name: 'Continue' }).click();
}

async function attempt(sub, claims, search = '', options = {}) {
  provider.isUp = true;
  provider.accounts[sub] = claims;
  const page = await start(search, options);
  await begin(page);
  await logIn(page, sub);
  return page;
}

/** Also gives the ways to use the session's cookie on the other core and the other gateway. */
async function signIn(...args) {
  const page = await attempt(...args);
  await page.getByRole('button', { name: 'Sign out' }).waitFor();
  const { value: secret } = await cookieOf(page);
  const cookie = `runfeed_session=${secret}`;
  const headers = { cookie, 'runfeed-session': 'http' };
  const anonymous = shop.withSecret(undefined).via({ core, gateway });
  const call = (method, path, changes = {}) => anonymous.request(method, path, { headers: { ...headers, ...changes } });
  const stream = (changes = {}) => watch(anonymous, {}, { headers: { ...headers, ...changes } });
  return { page, secret, call, stream, status: async () => (await call('GET', '/v1/me')).status };
}

const auditOf = async (workspace, name) =>
  (await deployment.committed(workspace))
    .filter((event) => event.name === name)
    .map(({ type, actor, data }) => [type, actor, data.reason ?? data.role]);

const openStreams = () => gateway.metric('runfeed_streams');

test('while the provider is down, the console says so, and a key still works', async () => {
  provider.isUp = false;
  const page = await start('', PHONE);
  await begin(page);
  expect(await alertOf(page)).toContain('could not be reached');
  expect(await accessibilityFaults(page)).toEqual([]);
  await page.getByLabel('API key').fill(shop.key.secret);
  await page.keyboard.press('Enter');
  await live(page);
});

test('a session returns to its link, works on every pod but only from the console, and ends at sign-out', async () => {
  const ada = { email: 'Ada@Example.com', email_verified: true, groups: ['other', 'staff', 'owners'] };
  const name = 'sso:ada@example.com';
  const { page, secret, call, stream, status } = await signIn('ada', ada, '?view=failures&range=15m');
  expect(page.url()).toBe(`${front.url}/?view=failures&range=15m`);
  await live(page);
  await shop.record({ status: 'error', name: 'charge' });
  await eventually(() => titles(page)).toEqual(['charge']);
  expect(await cookieOf(page)).toMatchObject({ httpOnly: true, sameSite: 'Lax' });
  expect((await call('GET', '/v1/me')).body).toMatchObject({ name, role: 'admin', workspace_id: 'shop' });
  const stored = await deployment.sql('select hash, valid_until from runfeed.key_secrets where key_name = $1', [name]);
  expect(stored).toEqual([{ hash: expect.stringMatching(/^[0-9a-f]{64}$/), valid_until: expect.any(Date) }]);

  for (const changes of [
    { 'runfeed-session': undefined },
    { 'sec-fetch-site': 'same-site' },
    // A console on https reads only the cookie that no other host can set.
    { 'runfeed-session': 'https' },
  ]) {
    expectProblem(await call('GET', '/v1/keys', changes), 401, 'unauthorized');
    expectProblem(await stream(changes), 401, 'unauthorized');
  }
  expectProblem(await call('POST', '/auth/logout', { 'runfeed-session': undefined }), 403, 'forbidden');
  const preflight = await call('OPTIONS', '/v1/keys', {
    origin: 'https://other.example',
    'access-control-request-method': 'POST',
    'access-control-request-headers': 'runfeed-session',
  });
  expect(preflight.headers['access-control-allow-headers']).not.toMatch(/runfeed-session/i);
  expect(preflight.headers).not.toHaveProperty('access-control-allow-credentials');

  await page.getByRole('link', { name: 'API' }).click();
  const route = page.locator('.opblock-post', { has: page.locator('[data-path="/v1/keys"]') });
  for (const control of ['.opblock-summary-control', '.try-out__btn', '.execute']) await route.locator(control).click();
  await route.locator('.reference-reply pre').waitFor();
  expect(await auditOf('shop', 'backend')).toEqual([['key.created', name, 'member']]);

  const other = await signIn('ada', ada);
  await Promise.all([stream(), other.stream()]);
  await eventually(openStreams).toBe(2);
  await page.getByRole('button', { name: 'Sign out' }).click();
  await page.getByLabel('API key').waitFor();
  await eventually(status).toBe(401);
  await eventually(openStreams).toBe(1);
  expect([await cookieOf(page), await other.status()]).toEqual([undefined, 200]);
  expect(await auditOf('shop', name)).toEqual([
    ['session.started', name, 'admin'],
    ['session.started', name, 'admin'],
    ['session.ended', name, 'signed_out'],
  ]);
  for (const hidden of [secret, provider.env.RUNFEED_OIDC_CLIENT_SECRET])
    expect(front.logs + core.logs).not.toContain(hidden);
});

test('one core finishes what another began, a wrong state changes nothing, and no return path leaves the site', async () => {
  provider.isUp = true;
  provider.accounts.bob = { email: 'ada@example.com', email_verified: false, groups: ['staff'] };
  const page = await start();
  await page.goto(`${core.url}/auth/login?${new URLSearchParams({ return_to: '//other.example/x?view=thread' })}`);
  const forged = await page.context().newPage();
  await forged.goto(`${front.url}/auth/callback?code=x&state=wrong`);
  expect([await alertOf(forged), await cookieOf(page)]).toEqual([expect.stringContaining('another tab'), undefined]);

  const callback = page.waitForRequest(/\/auth\/callback/);
  await logIn(page, 'bob');
  await page.getByTitle('sso:bob').waitFor();
  expect(page.url()).toBe(`${front.url}/?view=thread`);
  await page.goto((await callback).url());
  await page.getByTitle('sso:bob').waitFor();
  expect(await alertOf(page)).toContain('another tab');
  expect(await auditOf('shop', 'sso:bob')).toHaveLength(1);
});

test('a person is told when the provider refuses, or their workspace does not exist', async () => {
  provider.isUp = true;
  provider.accounts.eve = { groups: ['lost'] };
  const page = await start();
  await begin(page);
  await page.getByRole('button', { name: 'Deny' }).click();
  expect(await alertOf(page)).toContain('did not allow');
  await begin(page);
  await logIn(page, 'eve');
  expect([await alertOf(page), await cookieOf(page)]).toEqual([expect.stringContaining('does not exist'), undefined]);
});

test("a person in several workspaces lands in that of their link, and switches, even to an operator's view", async () => {
  const { page, status } = await signIn('cy', { groups: ['lost', 'staff', 'tellers'] }, '?workspace=bank', PHONE);
  const menu = page.getByLabel('Switch workspace');
  expect([await menu.inputValue(), await menu.locator('option').allTextContents()]).toEqual(['bank', ['shop', 'bank']]);
  expect([await overflowOf(page), await accessibilityFaults(page)]).toEqual([0, []]);
  provider.accounts.cy.groups.push('platform');
  await menu.selectOption('shop');
  await page.getByRole('heading', { name: 'My runs' }).waitFor();
  await eventually(status).toBe(401);
  await menu.selectOption('all workspaces');
  await page.getByRole('link', { name: 'Workspaces' }).waitFor();
  expect((await auditOf('bank', 'sso:cy')).at(-1)).toEqual(['session.ended', 'sso:cy', 'replaced']);
});

test('a sign-in with other groups ends the older sessions, in every workspace', async () => {
  const inShop = await signIn('di', { groups: ['owners', 'tellers'] });
  const inBank = await signIn('di', { groups: ['owners', 'tellers'] }, '?workspace=bank');
  await inShop.stream();
  await eventually(openStreams).toBe(1);
  const demoted = await signIn('di', { groups: ['staff'] });
  await eventually(() => Promise.all([inShop.status(), inBank.status(), openStreams()])).toEqual([401, 401, 0]);
  expectProblem(await demoted.call('GET', '/v1/keys'), 403, 'forbidden');
  expect(await bank.list('keys')).toContainEqual(
    expect.objectContaining({ name: 'sso:di', revoked_at: expect.any(String) }),
  );

  expect(await alertOf(await attempt('di', { groups: ['other'] }))).toContain('in no group that has access');
  await eventually(demoted.status).toBe(401);
  expect((await auditOf('shop', 'sso:di')).map((event) => event[2])).toEqual([
    'admin',
    'role_changed',
    'member',
    'access_removed',
  ]);
});

test("an admin ends a person's sessions, and the person can sign in again, until that session expires", async () => {
  const name = 'sso:idp|a/b';
  const first = await signIn('idp|a/b', { groups: ['owners'] });
  const path = `/v1/keys/${encodeURIComponent(name)}`;
  expectProblem(await shop.post(`${path}/rotate`, {}), 409, 'invalid_state');
  expectProblem(await bank.delete(path), 404, 'not_found');

  const { page } = await signIn('fay', { groups: ['owners'] }, '?view=keys');
  page.on('dialog', (dialog) => dialog.accept());
  await page.getByRole('row', { name }).getByRole('button', { name: 'End sessions' }).click();
  expect(await alertOf(first.page)).toContain('Your session has ended');
  expect((await auditOf('shop', name)).at(-1)).toEqual(['session.ended', 'sso:fay', 'revoked']);

  await begin(first.page);
  await live(first.page);
  expect(await first.status()).toBe(401);
  const second = shop.withSecret((await cookieOf(first.page)).value).via({ gateway });
  await deployment.sql('update runfeed.key_secrets set valid_until = now() where key_name = $1', [name]);
  expectProblem(await second.stream(), 401, 'unauthorized');
});
