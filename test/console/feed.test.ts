import { expect, test } from 'vitest';
import { useDeployment } from '../harness/vitest.js';
import { chart, eventually, live, PHONE, titles, useConsole } from './browser.js';

const deployment = useDeployment();
const { visit, open } = useConsole(deployment);

const ok = (name, fields = {}) => ({ status: 'success', name, ...fields });
const many = (count, from = 0) => Array.from({ length: count }, (_, index) => ok(`run-${from + index}`));
const held = async (page) => Number(await page.getByRole('grid').getAttribute('aria-rowcount')) - 1;
const state = (page, text) => page.getByRole('status').getByText(text).waitFor();
const noting = (urls) => ({ prepare: (page) => page.on('request', (request) => urls.push(request.url())) });

async function enterKey(page, secret) {
  await page.getByLabel('API key').fill(secret);
  await page.keyboard.press('Enter');
}

async function signIn(client, search = '', options = {}) {
  const page = await open(client, search, options);
  await live(page);
  return page;
}

test('a key survives a reload, reaches no URL, and is dropped when revoked', async () => {
  const admin = await deployment.operator.createWorkspace();
  const member = await admin.createKey('acme');
  const urls = [];
  const page = await visit('', noting(urls));
  expect((await page.request.get(page.url())).headers()['content-security-policy']).toContain("default-src 'none'");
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
  await page.keyboard.press('Tab');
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
    await page.getByRole('link', { name: view, exact: true }).click();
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
  const markup = '<img src=x onerror=alert()>';
  const admin = await deployment.operator.createWorkspace();
  const failure = { status: 'error', name: markup, error: markup, labels: { note: markup }, key_name: 'acme' };
  await admin.record([ok('own', { duration_ms: 1 }), failure]);
  const page = await signIn(admin, '?view=mine', { ...PHONE, colorScheme: 'dark' });
  expect(await titles(page)).toEqual(['own']);
  await eventually(() => chart(page, 'Latency')).toMatch(/median (1|0\.9[89]\d) ms/);

  await page.getByRole('link', { name: 'Failures' }).click();
  await state(page, 'Live');
  await admin.record([ok('fine'), failure]);
  await eventually(() => titles(page)).toEqual([markup, markup]);
  await eventually(() => page.getByLabel('Top causes').locator('bdi, b').allTextContents()).toEqual([markup, '2']);
  await page.getByText('2 failed').waitFor();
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
  const urls = [];
  const page = await visit('', noting(urls));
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
  expect(urls.filter((url) => url.includes('order=ended_at'))).toHaveLength(2);
});

test('a flood leaves DOM and buffer bounded, a pause holds still, and older pages bring the rest back', async () => {
  const admin = await deployment.operator.createWorkspace();
  const page = await signIn(admin);
  for (let from = 0; from < 5600; from += 800) await admin.record(many(800, from));
  await eventually(() => chart(page, 'Rate')).toContain('5,600 finished');
  await eventually(async () => (await titles(page))[0]).toBe('run-5599');
  expect(await held(page)).toBe(5000);
  expect(await page.getByRole('grid').getByRole('row').count()).toBeLessThan(40);

  await page.keyboard.press('p');
  await admin.record(ok('while-paused'));
  const resume = page.getByRole('button', { name: 'Resume · 1 new' });
  await resume.waitFor();
  expect((await titles(page))[0]).toBe('run-5599');
  await eventually(async () => {
    await page.getByRole('grid').press('End');
    return held(page);
  }).toBe(5600);
  expect(await page.getByRole('grid').getByRole('row').count()).toBeLessThan(40);

  await resume.click();
  await eventually(async () => (await titles(page))[0]).toBe('while-paused');
  expect(await held(page)).toBe(5000);
});

test('a page that loads while the server is away signs in by itself', async () => {
  const admin = await deployment.operator.createWorkspace();
  const answers = [(route) => route.abort(), (route) => route.fulfill({ status: 502, body: 'Bad Gateway' })];
  const prepare = (page) => page.route('**/v1/me', (route) => (answers.shift() ?? (() => route.continue()))(route));
  const page = await open(admin, '', { prepare });
  await page.getByRole('alert').getByText('Trying again').waitFor();
  await live(page);
  expect(answers).toEqual([]);
});

test("Back leaves a closed detail closed, and a run's workspace does not become a filter", async () => {
  const admin = await deployment.operator.createWorkspace();
  const { run_id } = await admin.record(ok('travel', { thread_id: 'trip' }));
  const page = await signIn(deployment.operator, '?view=failures&title=travel');
  const parameter = (name) => new URL(page.url()).searchParams.get(name);
  const openAndClose = async () => {
    await page.getByRole('dialog').getByRole('button', { name: 'Close' }).click();
    await eventually(() => parameter('run')).toBe(null);
  };
  await page.getByRole('link', { name: 'Ops' }).click();
  await page.locator('.row .title').click();
  await openAndClose();
  await page.goBack();
  expect([parameter('view'), parameter('run')]).toEqual(['failures', null]);

  await page.goto(new URL(`/?title=travel&run=${admin.workspace}/${run_id}`, page.url()).href);
  await openAndClose();
  await page.locator('.row .title').click();
  await page.getByRole('link', { name: 'Open the thread' }).click();
  await page.getByRole('article', { name: 'travel' }).waitFor();
  await page.getByRole('link', { name: 'Ops' }).click();
  expect(await page.getByLabel('Workspace').inputValue()).toBe('');
  expect(page.url()).not.toContain(admin.workspace);
});
