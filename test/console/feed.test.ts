import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { launchChromium } from '../harness/chromium.js';
import { useDeployment } from '../harness/vitest.js';

const deployment = useDeployment();
let browser;
let problems = [];
let urls = [];

beforeAll(async () => {
  browser = await launchChromium();
});
afterAll(() => browser?.close());
afterEach(async () => {
  await Promise.all(browser.contexts().map((context) => context.close()));
  const seen = problems;
  problems = [];
  urls = [];
  expect(seen).toEqual([]);
});

const eventually = (probe) => expect.poll(probe, { timeout: 20_000 });
const ok = (name, fields = {}) => ({ status: 'success', name, ...fields });
const many = (count, from = 0) => Array.from({ length: count }, (_, index) => ok(`run-${from + index}`));
const titles = (page) => page.locator('.row .title').allTextContents();
const held = async (page) => Number(await page.getByRole('grid').getAttribute('aria-rowcount')) - 1;
const state = (page, text) => page.getByRole('status').getByText(text).waitFor();
const chart = (page, name) => page.getByRole('figure', { name }).textContent();

async function visit(search = '', { origin = deployment.services[0].url, ...options } = {}) {
  const page = await (await browser.newContext({ locale: 'en-US', ...options })).newPage();
  page.on('pageerror', (error) => problems.push(error.message));
  page.on('request', (request) => urls.push(request.url()));
  await page.exposeFunction('reportViolation', (directive) => problems.push(`CSP: ${directive}`));
  await page.addInitScript(`addEventListener('securitypolicyviolation', (e) => reportViolation(e.violatedDirective))`);
  const response = await page.goto(new URL(`/${search}`, origin).href);
  expect(response.headers()['content-security-policy']).toContain("default-src 'none'");
  return page;
}

async function enterKey(page, secret) {
  await page.getByLabel('API key').fill(secret);
  await page.keyboard.press('Enter');
}

async function signIn(client, search = '', options = {}) {
  const page = await visit(search, options);
  await enterKey(page, client.key.secret);
  await state(page, 'Live');
  return page;
}

test('a key survives a reload, reaches no URL, and is dropped when revoked', async () => {
  const admin = await deployment.operator.createWorkspace();
  const member = await admin.createKey('acme');
  const page = await visit();
  await enterKey(page, 'not-a-key');
  expect(await page.getByRole('alert').textContent()).toContain('wrong, expired or revoked');
  await enterKey(page, member.key.secret);
  await state(page, 'Live');
  await page.reload();
  await state(page, 'Live');
  expect([page.url(), ...urls].join()).not.toContain(member.key.secret);

  await admin.revokeKey('acme');
  await page.getByLabel('API key').waitFor();
  expect(await page.evaluate('sessionStorage.length + localStorage.length')).toBe(0);
});

test('the ops screen spans workspaces, from history into live, and filters live in the URL', async () => {
  const [shop, bank] = [await deployment.operator.createWorkspace(), await deployment.operator.createWorkspace()];
  await shop.record(ok('ops-1'));
  await bank.record(ok('ops-2'));
  const page = await signIn(deployment.operator, '?name=ops-*');
  await shop.record([ok('filtered-out'), ok('ops-3')]);
  await eventually(() => titles(page)).toEqual(['ops-3', 'ops-2', 'ops-1']);
  await eventually(() => chart(page, 'Rate')).toContain('3 finished');

  await page.keyboard.press('/');
  await page.keyboard.type(`${bank.workspace}\n`);
  await eventually(() => titles(page)).toEqual(['ops-2']);
  expect(new URL(page.url()).searchParams.get('workspace')).toBe(bank.workspace);
  await page.goBack();
  await eventually(() => titles(page)).toHaveLength(3);
  expect(await page.getByLabel('Workspace').inputValue()).toBe('');

  for (const name of ['Keys', 'Workspaces', 'API']) {
    await page.getByRole('link', { name, exact: true }).click();
    await page.locator('.page h1', { hasText: name }).waitFor();
  }
});

test("a member never sees another's run, in any view or by its link", async () => {
  const admin = await deployment.operator.createWorkspace();
  const [acme, rival] = [await admin.createKey('acme'), await admin.createKey('rival')];
  const hidden = await rival.record({ status: 'error', name: 'rival-old' });
  const page = await signIn(acme);
  const own = [];
  for (const view of ['My runs', 'Ops', 'Failures']) {
    await page.getByRole('link', { name: view }).click();
    await state(page, 'Live');
    await rival.record({ status: 'error', name: 'rival-live' });
    own.unshift((await acme.record({ status: 'error', name: `acme in ${view}` })).name);
    await eventually(() => titles(page)).toEqual(own);
  }
  expect(await page.getByRole('link', { name: 'Keys' }).count()).toBe(0);
  await page.goto(`${page.url()}&run=${admin.workspace}/${hidden.run_id}`);
  await page.getByRole('dialog').getByRole('alert').waitFor();
  expect(await page.content()).not.toContain('rival');
});

test('own runs and failures narrow the feed, and markup stays text, on a dark phone', async () => {
  const markup = '<img src=x onerror=alert(1)>';
  const admin = await deployment.operator.createWorkspace();
  const failure = { status: 'error', name: markup, error: markup, labels: { note: markup }, key_name: 'acme' };
  await admin.record([ok('own', { duration_ms: 1 }), failure]);
  const page = await signIn(admin, '?view=mine', { viewport: { width: 375, height: 740 }, colorScheme: 'dark' });
  expect(await titles(page)).toEqual(['own']);
  await eventually(() => chart(page, 'Latency')).toContain('median 1 ms');

  await page.getByRole('link', { name: 'Failures' }).click();
  await state(page, 'Live');
  await admin.record([ok('fine'), failure]);
  await eventually(() => titles(page)).toEqual([markup, markup]);
  expect(await page.getByLabel('Top causes').locator('b').allTextContents()).toEqual(['2']);
  await page.getByRole('grid').press('ArrowDown');
  await page.keyboard.press('Enter');
  await page.getByRole('dialog').getByRole('heading', { name: markup }).waitFor();
  expect(await page.locator('main img').count()).toBe(0);
  await page.keyboard.press('Escape');
  await eventually(() => page.url()).not.toContain('run=');
  expect(await page.locator('main').evaluate((main) => main.scrollWidth)).toBe(375);
});

test('across a gateway restart, neither the console nor a plain EventSource has a gap or a repeat', async () => {
  const admin = await deployment.operator.createWorkspace();
  const restarted = await deployment.add('serve');
  await admin.record(many(3));
  const page = await signIn(admin, '', { origin: restarted.url });
  const { token } = (await admin.post('/v1/tokens', { all: true })).body;
  await page.evaluate(`new Promise((onopen) => {
    window.names = [];
    Object.assign(new EventSource('/events?token=${token}'), { onopen: () => onopen(), onmessage: ({ data }) => names.push(JSON.parse(data).name) });
  })`);
  await admin.record(many(3, 3));
  await eventually(() => page.evaluate('names.length')).toBe(3);

  await restarted.kill();
  await state(page, 'Reconnecting');
  await admin.record(many(3, 6));
  await restarted.start();
  await state(page, 'Live');
  await admin.record(many(3, 9));

  const names = many(12).map((run) => run.name);
  await eventually(() => page.evaluate('names')).toEqual(names.slice(3));
  await eventually(async () => (await titles(page)).sort()).toEqual(names.toSorted());
  await eventually(() => chart(page, 'Rate')).toContain('12 finished');
  await restarted.kill();
});

test('a page that is ahead of its cursor shows and counts each run once', async () => {
  const admin = await deployment.operator.createWorkspace();
  const before = await deployment.stamped();
  await admin.record(ok('ahead-1'));
  const page = await visit('?name=ahead-*');
  await page.route('**/v1/runs?*', async (route) => {
    await route.fulfill({ json: { ...(await (await route.fetch()).json()), resume_seq: before } });
  });
  await enterKey(page, deployment.operator.key.secret);
  await state(page, 'Live');
  await admin.record(ok('ahead-2', { status: 'error' }));
  await eventually(() => chart(page, 'Errors')).toContain('1 failed');
  expect(await chart(page, 'Errors')).toContain('50%');
  expect(await titles(page)).toEqual(['ahead-2', 'ahead-1']);
});

test('an expired cursor reloads history', async () => {
  const admin = await deployment.operator.createWorkspace();
  const page = await visit();
  const expire = async (route) => {
    await admin.record(ok('missed'));
    const json = { status: 410, code: 'cursor_expired', detail: 'Gone.', oldest_seq: 4, head_seq: 4 };
    await route.fulfill({ status: 410, contentType: 'application/problem+json', json });
  };
  let expired = false;
  await page.route('**/events?*', (route) => {
    if (expired) return route.continue();
    expired = true;
    return expire(route);
  });
  await enterKey(page, admin.key.secret);
  await state(page, 'Live');
  expect(await titles(page)).toEqual(['missed']);
  expect(urls.filter((url) => url.includes('/v1/runs'))).toHaveLength(2);
});

test('a flood leaves DOM and buffer bounded, a pause holds still, and older pages bring the rest back', async () => {
  const admin = await deployment.operator.createWorkspace();
  const page = await signIn(admin);
  for (let from = 0; from < 5600; from += 800) await admin.record(many(800, from));
  await eventually(() => chart(page, 'Rate')).toContain('5,600 finished');
  await eventually(async () => (await titles(page))[0]).toBe('run-5599');
  expect(await held(page)).toBe(5000);
  expect(await page.getByRole('row').count()).toBeLessThan(40);

  await page.keyboard.press('p');
  await admin.record(ok('while-paused'));
  const resume = page.getByRole('button', { name: 'Resume · 1 new' });
  await resume.waitFor();
  expect((await titles(page))[0]).toBe('run-5599');
  await eventually(async () => {
    await page.getByRole('grid').press('End');
    return held(page);
  }).toBe(5600);
  expect(await page.getByRole('row').count()).toBeLessThan(40);

  await resume.click();
  await eventually(async () => (await titles(page))[0]).toBe('while-paused');
  expect(await held(page)).toBe(5000);
});
