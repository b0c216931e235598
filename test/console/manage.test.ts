import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { launchChromium } from '../harness/chromium.js';
import { expectProblem, useDeployment } from '../harness/vitest.js';

const deployment = useDeployment();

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
