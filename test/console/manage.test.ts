import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { launchChromium } from '../harness/chromium.js';
import { createDatabase, Receiver, scratchDir } from '../harness/index.js';
import { expectProblem, useDeployment } from '../harness/vitest.js';

const exportDir = await scratchDir();
afterAll(exportDir.remove);
const deployment = useDeployment({
  env: { RUNFEED_WEBHOOK_ALLOW_CIDRS: '127.0.0.1/32', RUNFEED_EXPORT_DIR: exportDir.path },
});

let browser;
beforeAll(async () => {
  browser = await launchChromium();
}, 300_000);
afterAll(() => browser.close());

async function open(client, view) {
  const page = await browser.newPage();
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => /Content.Security.Policy/i.test(message.text()) && faults.push(message.text()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto(`${deployment.services[0].url}/?view=${view}`);
  await page.getByLabel('API key').fill(client.key.secret);
  await page.keyboard.press('Enter');
  return { page, click: (name, within = page) => within.getByRole('button', { name }).click() };
}

test('an admin creates, rotates and revokes a key, and is shown a refusal', async () => {
  const admin = await deployment.operator.createWorkspace();
  const { page, click } = await open(admin, 'keys');
  page.on('dialog', (dialog) => void dialog.accept());
  const takeSecret = async () => {
    const secret = await page.getByText(/^rfk_/).textContent();
    await click('Hide');
    return admin.withSecret(secret);
  };

  await page.getByLabel('Name').fill('Not A Name');
  await click('Create key');
  expect(await page.getByRole('alert').textContent()).toContain('Use only a-z');
  await page.getByLabel('Name').fill('acme');
  await page.getByLabel('Read-only').check();
  await click('Create key');
  const first = await takeSecret();
  expect((await first.get('/v1/me')).body).toMatchObject({ name: 'acme', role: 'member', read_only: true });

  const row = page.getByRole('row', { name: /acme/ });
  await click('Rotate', row);
  const second = await takeSecret();
  expect(second.key.secret).not.toBe(first.key.secret);
  await click('Revoke', row);
  await row.getByText(/Revoked/).waitFor();
  expectProblem(await second.get('/v1/me'), 401, 'unauthorized');
});

test('an operator creates, limits and deletes a workspace', async () => {
  const { page, click } = await open(deployment.operator, 'workspaces');
  await page.getByLabel('Id', { exact: true }).fill('shop');
  await click('Create workspace');
  const row = page.getByRole('row', { name: /shop/ });
  await click('Usage and limits', row);
  await page.getByLabel('Writes a second').fill('250');
  await click('Save limits');
  await page.getByText(/^2 events written/).waitFor();
  expect((await deployment.operator.get('/v1/workspaces/shop/limits')).body).toMatchObject({
    writes_per_second: 250,
    max_streams: null,
  });

  page.on('dialog', (dialog) => void dialog.accept('shop'));
  await click('Delete', row);
  await row.waitFor({ state: 'detached' });
  expectProblem(await deployment.operator.get('/v1/workspaces/shop'), 404, 'not_found');
});

test('an admin sees why a job died, and retries it', async () => {
  const admin = await deployment.operator.createWorkspace();
  await deployment.sql(
    `insert into runfeed.jobs (id, kind, workspace_id, input, state, attempts, error)
     values (gen_random_uuid(), 'erase_subject', $1, $2, 'dead', 10, 'Error: <b>disk full</b>')`,
    [
      admin.workspace,
      {
        subject: 'acme',
        through: 2,
        asked_at: new Date(),
        by: { name: 'admin', role: 'admin', workspace_id: admin.workspace },
      },
    ],
  );
  const { page, click } = await open(admin, 'jobs');
  const row = page.getByRole('row', { name: /erase_subject/ });
  expect(await row.textContent()).toMatch(/dead10.*Error: <b>disk full<\/b>/);
  await click('Retry', row);
  await expect.poll(() => admin.list('jobs'), { timeout: 20_000 }).toEqual([]);
  await click('Refresh');
  await page.getByText('No job is waiting').waitFor();
});

async function receiverThat(answers) {
  const receiver = await Receiver.start(answers);
  onTestFinished(() => receiver.close());
  return receiver;
}

test('a member takes a webhook from creation to deletion', async () => {
  const admin = await deployment.operator.createWorkspace();
  const member = await admin.createKey('acme');
  let status = 200;
  const receiver = await receiverThat(() => status);
  const [failed] = await member.record([{ status: 'error', name: '<b>x</b>' }, { status: 'success' }]);
  const { page, click } = await open(member, 'webhooks');
  const see = (text) => page.getByText(text).waitFor();
  const rewind = async (seq) => {
    await page.getByLabel('Go on after seq').fill(seq);
    await page.keyboard.press('Enter');
  };

  await page.getByLabel('URL').fill(receiver.url);
  await page.getByLabel('Start').selectOption('oldest');
  await page.getByText('Filter', { exact: true }).press('Enter');
  await page.getByLabel('Name', { exact: true }).fill('<b>*, other');
  await page.getByRole('button', { name: 'Create webhook' }).dblclick();
  const secret = await page.getByText(/^whsec_/).textContent();
  await click('Hide');
  await see('name: <b>*, other');
  await expect.poll(() => member.list('webhooks'), { timeout: 10_000 }).toMatchObject([{ delivered: 1 }]);

  await page.getByRole('link', { name: receiver.url }).press('Enter');
  await page.getByRole('row', { name: /Delivered.*HTTP 200/ }).waitFor();
  await click('Pause');
  await see('Paused');
  await rewind('1');
  await see(/^At 1 of \d+/);
  await deployment.sql('update runfeed.workspaces set floor_seq = 2 where id = $1', [admin.workspace]);
  await click('Resume');
  expect(await page.getByRole('alert').textContent()).toContain('Rewind it, then resume');
  await rewind('0');
  await see('from the oldest event kept, once you resume it');
  await click('Resume');
  await expect.poll(() => receiver.requests.map(({ event }) => event), { timeout: 10_000 }).toEqual([failed, failed]);

  await page.getByLabel('Keep the old secret').selectOption('a day');
  await click('Rotate');
  expect(await page.locator('p:focus code').textContent()).not.toBe(secret);
  expect((await deployment.committed(admin.workspace)).at(-1)).toMatchObject({
    type: 'webhook.rotated',
    data: { grace_seconds: 86_400 },
  });
  await click('Send a test');
  await see('accepted the test');
  status = 500;
  await click('Send a test');
  expect(await page.getByRole('alert').textContent()).toMatch(/failed: .*500/);

  await member.emit({ name: 'other' });
  await click('Retry now');
  await expect.poll(async () => (await deployment.committed(admin.workspace)).at(-1).type).toBe('webhook.resumed');

  page.once('dialog', (dialog) => void dialog.dismiss());
  await click('Delete');
  expect(await member.list('webhooks')).toHaveLength(1);
  page.once('dialog', (dialog) => void dialog.accept());
  await click('Delete');
  await see('No webhooks yet');
  expect(await member.list('webhooks')).toEqual([]);
});

test('a read-only operator on a phone sees webhooks fail, with no reload', async () => {
  const admin = await deployment.operator.createWorkspace();
  for (const status of [410, 500]) {
    const { url } = await receiverThat(() => status);
    await admin.post('/v1/webhooks', { url, filter: { name: ['paid'] } });
  }
  const wall = await deployment.operator.in('_system').createKey('wall', { role: 'operator', read_only: true });
  const { page, click } = await open(wall, 'webhooks');
  await page.setViewportSize({ width: 360, height: 700 });
  await page.getByLabel('Workspace').fill(admin.workspace);
  await click('Show its webhooks');
  await page.getByText('Active').first().waitFor();
  await admin.emit({ name: 'paid' });
  await page.getByText('answered 410 Gone').waitFor();
  await page.getByText(/failed attempts?\. Next attempt/).waitFor();
  expect(await page.locator('main button').allTextContents()).toEqual(['Show its webhooks']);
  expect(await page.locator('.manage-table').evaluate((table) => table.scrollWidth - table.clientWidth)).toBe(0);
});

test('an operator saves a query and exports it, and a member tries it on a phone', async () => {
  const admin = await deployment.operator.createWorkspace();
  const database = await createDatabase(process.env.DATABASE_URL);
  onTestFinished(database.drop);
  const { page, click } = await open(deployment.operator, `queries&workspace=${admin.workspace}`);
  const fill = async (form, fields) => {
    for (const [name, text] of Object.entries(fields)) {
      await form.getByRole('textbox', { name: new RegExp(`^${name}`) }).fill(text);
    }
  };
  const form = page.getByRole('form', { name: /^(New|Version)/ });

  await page.getByLabel('URL').fill(database.url);
  await fill(page, { Name: 'shop' });
  await click('Add connection');
  await click('New query');
  await click('Add a parameter');
  const sql = `select generate_series(1, :count) as n, '<b>x</b>' as word, 1 as secret`;
  await fill(form, { Name: 'words', SQL: `${sql} from nowhere`, Parameter: 'count', Keys: '*', Mask: 'secret' });
  await form.getByLabel('Type').selectOption('integer');
  await form.getByLabel('Connection').selectOption('shop');
  await click('Save query');
  expect(await page.getByRole('alert').textContent()).toContain('nowhere');
  await fill(form, { SQL: sql });
  await click('Save query');
  await click('New version');
  await fill(form, { Default: '3' });
  await click('Save query');
  await page.getByText(/^Version 2, .* masks secret/).waitFor();

  await page.getByRole('link', { name: 'Exports' }).click();
  await fill(page, { Folder: 'console' });
  await click('Allow folder');
  await page.getByText('console/').waitFor();
  await click('New export');
  await form.getByLabel('Query').selectOption('words');
  await fill(form, { Name: 'daily', count: '7' });
  await form.getByLabel('Destination').fill('console/daily.csv');
  await click('Save export');
  await click('Run now');
  await page.getByText(/7 rows to .*daily\.csv/).waitFor();
  page.once('dialog', (dialog) => void dialog.accept());
  await click('Delete');
  await page.getByText('No exports yet').waitFor();

  const { page: phone } = await open(await admin.createKey('acme'), 'queries');
  await phone.setViewportSize({ width: 360, height: 700 });
  await phone.getByRole('link', { name: 'words' }).press('Enter');
  await fill(phone, { count: '100000000' });
  await phone.keyboard.press('Enter');
  await phone.getByText('The first 200 rows').waitFor();
  expect(await phone.getByRole('row').nth(1).getByRole('cell').allTextContents()).toEqual(['1', '<b>x</b>']);
  expect(await phone.locator('main button').allTextContents()).toEqual(['Run']);
  expect(await phone.locator('main').evaluate((main) => main.scrollWidth - main.clientWidth)).toBe(0);
});

test('the API reference shows every route, with its fields', async () => {
  const { page } = await open(deployment.operator, 'api');
  const route = page.locator('details', { hasText: /POST \/v1\/runs(?!\/)/ });
  await route.locator('summary').click();
  expect(await route.locator('dt').allTextContents()).toEqual(
    expect.arrayContaining(['status', 'duration_ms?', 'seq']),
  );
  const { paths } = (await deployment.operator.get('/openapi.json')).body;
  expect(await page.locator('details').count()).toBe(Object.values(paths).flatMap(Object.keys).length);
});

test('the core serves the built files, and no other', async () => {
  for (const name of ['..%2F..%2F..%2F..%2Fpackage.json', '..%2Findex.html', 'missing.js']) {
    expectProblem(await deployment.operator.get(`/assets/${name}`), 404, 'not_found');
  }
  expect((await deployment.operator.get('/')).headers['content-security-policy']).toMatch(
    /^default-src 'none'; script-src 'self';/,
  );
});
