// Every view, with the demo's data and with none. `SCREENSHOTS=<folder>` also saves a picture of each, in every look.
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Command } from '../harness/index.js';
import { useShop } from '../harness/shop.js';
import { accessibilityFaults, chart, eventually, PHONE, useConsole } from './browser.js';

const { SCREENSHOTS } = process.env;
const shop = await useShop({ env: { RUNFEED_WEBHOOK_ALLOW_CIDRS: '127.0.0.1/32' } });
const { deployment } = shop;
const { open } = useConsole(deployment);

const DESKTOP = { viewport: { width: 1440, height: 900 } };
const VIEWS = [
  'Ops',
  'My runs',
  'Failures',
  'Threads',
  'Alerts',
  'Queries',
  'Exports',
  'Background tasks',
  'Keys',
  'Issuers',
  'Streams',
  'Webhooks',
  'Consumers',
  'Workspaces',
  'API',
];

async function inspect(page, name, looks) {
  const faults = [];
  for (const [size, colorScheme] of SCREENSHOTS
    ? [DESKTOP, PHONE].flatMap((each) => [
        [each, 'light'],
        [each, 'dark'],
      ])
    : looks) {
    await page.setViewportSize(size.viewport);
    await page.emulateMedia({ colorScheme });
    const where = `${name}-${size === PHONE ? 'phone' : 'desktop'}-${colorScheme}`;
    faults.push(...(await accessibilityFaults(page)).map((fault) => `${where}: ${fault}`));
    if (await page.locator('main').evaluate((main) => main.scrollWidth > main.clientWidth))
      faults.push(`${where} overflows`);
    if (SCREENSHOTS) await page.screenshot({ path: join(SCREENSHOTS, `${where}.png`) });
  }
  return faults;
}

async function inspectAll(page, data, looks) {
  const faults = [];
  // The reference has a test of its own, and the same page whatever the data.
  for (const view of SCREENSHOTS ? VIEWS : VIEWS.slice(0, -1)) {
    await page.getByRole('navigation').getByRole('link', { name: view, exact: true }).click();
    await page.locator('.row[id], tbody tr, .empty:not(:empty), .opblock').first().waitFor();
    await eventually(() => page.locator('.charts[aria-busy=true]').count()).toBe(0);
    faults.push(...(await inspect(page, `${data}-${view.replace(' ', '-').toLowerCase()}`, looks)));
  }
  return faults;
}

test('with no data, no view overflows, and axe finds nothing serious', { timeout: 400_000 }, async () => {
  const { workspace } = await deployment.operator.createWorkspace();
  const page = await open(deployment.operator, `?workspace=${workspace}`);
  expect(await inspectAll(page, 'empty', [[DESKTOP, 'dark']])).toEqual([]);
});

test("the demo's days of history fill every view, and axe finds nothing serious", { timeout: 400_000 }, async () => {
  const admin = await deployment.operator.createWorkspace('shop');
  await admin.post('/v1/webhooks', { url: 'http://127.0.0.1:9/runfeed', filter: { name: ['invoice*'] } });
  await admin.request('PUT', '/v1/consumers/billing', { body: { filter: { type: ['run.*'] }, max_attempts: 5 } });
  await admin.request('PUT', '/v1/alerts/failing', { body: { metric: 'errors', above: 0, window_seconds: 86_400 } });
  const env = { ...deployment.env, RUNFEED_URL: deployment.services[0].url, RUNFEED_KEY: admin.key.secret };
  const demo = new Command(['demo', '--history', '--agent', '--count', '30', '--database', shop.url], env);
  onTestFinished(() => demo.signal('SIGKILL'));
  expect((await demo.finished(120_000)).code, demo.output).toBe(0);

  const page = await open(deployment.operator, '?workspace=shop&range=3d');
  await eventually(() => chart(page, 'Rate')).toMatch(/1\d,\d{3} finished/);
  expect(await page.getByLabel('Top causes').getByRole('link').count()).toBe(5);
  const looks = [
    [DESKTOP, 'light'],
    [PHONE, 'dark'],
  ];
  const faults = await inspectAll(page, 'demo', looks);
  await page.getByRole('navigation').getByRole('link', { name: 'Failures' }).click();
  await page.locator('.row .title').first().click();
  await page.getByRole('dialog').getByText('Started', { exact: true }).waitFor();
  expect([...faults, ...(await inspect(page, 'demo-detail', looks))]).toEqual([]);
});
