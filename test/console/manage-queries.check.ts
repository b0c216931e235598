import { expect, test } from 'vitest';
import { readerUrl } from '../harness/index.js';
import { useShop } from '../harness/shop.js';
import { peopleIn, RENAME_AND_REUSE } from '../saved-queries/people.js';
import { accessibilityFaults, eventually, PHONE } from './browser.js';
import { overflowOf, useManagement } from './management.js';

const shop = await useShop({});
const { deployment } = shop;
const open = useManagement(deployment);

const editorOf = (page) => page.getByRole('form', { name: /^(New|Version|Edit|Change)/ });
const boxOf = (form, name) => form.getByRole('textbox', { name: new RegExp(`^${name}`) });

async function fill(form, fields) {
  for (const [name, text] of Object.entries(fields)) await boxOf(form, name).fill(text);
}

test('an operator saves a query and exports it, and a member tries it on a phone', async () => {
  const admin = await deployment.operator.createWorkspace();
  const { page, click } = await open(deployment.operator, `queries&workspace=${admin.workspace}`);
  const form = editorOf(page);

  await page.getByLabel('URL').fill(shop.url);
  await fill(page, { Name: 'shop' });
  await click('Add connection');
  await page.getByRole('alert').getByText('Its role is a superuser').waitFor();
  await page.getByLabel('Allow a superuser').check();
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
  await click('Delete');
  await page.getByText('No exports yet').waitFor();

  const { page: phone } = await open(await admin.createKey('acme'), 'queries', PHONE);
  await phone.getByRole('link', { name: 'words' }).press('Enter');
  await fill(phone, { count: '100000000' });
  await phone.keyboard.press('Enter');
  await phone.getByText('The first 200 rows').waitFor();
  expect(await phone.getByRole('row').nth(1).getByRole('cell').allTextContents()).toEqual(['1', '<b>x</b>']);
  expect(await phone.locator('main button').allTextContents()).toEqual(['Run']);
  expect(await overflowOf(phone)).toBe(0);
});

test("a stale page neither replaces someone's new query nor drops their mask", async () => {
  const { admin, save } = await shop.workspace();
  const { page, click, follow } = await open(admin, 'queries');
  const form = editorOf(page);
  const latest = async () => (await admin.get('/v1/queries/orders')).body;
  const sql = 'select id, total, email from orders';
  await page.getByText('No query has been saved').waitFor();
  await save('orders', sql);

  await click('New query');
  await fill(form, { Name: 'orders', SQL: 'select 1 as n' });
  await form.getByLabel('Connection').selectOption('shop');
  await click('Save query');
  await page.getByRole('alert').getByText('exists already').waitFor();
  expect(await latest()).toMatchObject({ version: 1, sql });

  await page.reload();
  await follow('orders');
  await page.getByText(/^Version 1, /).waitFor();
  await save('orders', sql, { mask: ['email'] });
  await click('New version');
  await fill(form, { SQL: `${sql} order by id`, Mask: 'total' });
  await click('Save query');
  await page.getByRole('alert').getByText('version 2 meanwhile. Changed: mask (now email)').waitFor();
  expect(await latest()).toMatchObject({ version: 2, mask: ['email'] });
  expect(await boxOf(form, 'Mask').inputValue()).toBe('email, total');

  // This version arrives after the page's last look, so only the server can notice it.
  const overtake = async (route) => {
    await save('orders', sql, { mask: ['email'], keys: [] });
    await route.continue();
  };
  await page.route(/\/impact/, overtake, { times: 1 });
  await click('Save query');
  await page.getByRole('alert').getByText('version 3 meanwhile. Changed: keys (now none)').waitFor();
  await click('Save query');
  await page.getByText(/^Version 4, /).waitFor();
  expect(await latest()).toMatchObject({ sql: `${sql} order by id`, mask: ['email', 'total'], keys: [] });
});

test('a change that stops an export warns first, and the export then says why it cannot run', async () => {
  const { admin, save, schedule } = await shop.workspace();
  await save('n', 'select :count as n', { params: { count: { type: 'integer' } } });
  await schedule('n', { name: 'daily', params: { count: 1 } });
  await schedule('n', { name: 'partner', params: { count: 1 }, version: 1, key_name: 'acme' });
  const { page, click, follow, answer, questions, sent } = await open(admin, 'queries&id=n', PHONE);
  const form = editorOf(page);

  await click('New version');
  await fill(form, { SQL: 'select :size as n', Parameter: 'size' });
  expect(await overflowOf(page)).toBe(0);
  answer(false);
  await click('Save query');
  await eventually(() => questions).toEqual([expect.stringMatching(/This export will stop.*daily: Parameter count/s)]);
  await page.locator('form[data-busy]').waitFor({ state: 'detached' });
  expect(sent).toEqual(['POST /v1/queries/n/impact']);
  await click('Save query');
  await page.getByText(/^Version 2, /).waitFor();

  await follow('Keys');
  await click('Revoke', page.getByRole('row', { name: /acme/ }));
  await page.getByText(/^Revoked/).waitFor();
  expect(questions.at(-1)).toMatch(/will stop.*partner: It runs for this key/s);

  await follow('Exports');
  await page.getByRole('row', { name: /partner.*Cannot run. The key acme, for which it runs, is revoked/ }).waitFor();
  const daily = page.getByRole('row', { name: /daily/ });
  await daily.getByText('Cannot run. Parameter count: Not a parameter').waitFor();
  await click('Edit', daily);
  await fill(form, { size: '2' });
  expect([await overflowOf(page), await accessibilityFaults(page)]).toEqual([0, []]);
  await click('Save export');
  await daily.getByText('Cannot run').waitFor({ state: 'detached' });
});

test('an export shows only its own runs, and a stale form does not replace it', async () => {
  const { admin, save, schedule, exported } = await shop.workspace();
  await save('one', 'select 1 as n');
  await exported('one');
  await admin.delete('/v1/exports/one');
  const { destination } = await schedule('one');
  const impostor = () => admin.record({ status: 'error', source: 'export', name: 'one', error: 'Not mine' });
  await impostor();
  const { page, click } = await open(admin, 'exports');
  await page.getByText('No run yet').waitFor();
  await click('Run now');
  await page.getByText('1 rows to').waitFor();
  await impostor();
  await page.reload();
  await page.getByText('1 rows to').waitFor();

  const form = editorOf(page);
  await click('Edit');
  await schedule('one', { key_name: 'acme' });
  await click('Save export');
  await page.getByRole('alert').getByText('admin has changed one meanwhile').waitFor();
  await click('New export');
  await form.getByLabel('Query').selectOption('one');
  await fill(form, { Name: 'two' });
  await form.getByLabel('Destination').fill(destination);
  await schedule('one', { name: 'two', key_name: 'acme' });
  await click('Save export');
  await page.getByRole('alert').getByText('exists already').waitFor();
  expect(await admin.list('exports')).toMatchObject([{ key_name: 'acme' }, { key_name: 'acme' }]);
});

test('an export of runs is made with a filter, and keeps it when it is edited', async () => {
  const { id, admin } = await shop.workspace();
  await admin.record([{ status: 'error' }, { status: 'success' }]);
  const { page, click } = await open(admin, 'exports');
  const form = editorOf(page);
  await click('New export');
  await form.getByLabel('Query').first().selectOption({ label: 'No query: the finished runs' });
  await form.getByText('Filter', { exact: true }).click();
  await form.getByRole('textbox', { name: 'Name' }).first().fill('failures');
  await fill(form, { Status: 'error' });
  await form.getByLabel('Destination').fill(`${id}/`);
  await click('Save export');
  await click('Run now');
  await page.getByText('1 rows to').waitFor();

  await click('Edit');
  await fill(form, { 'Time zone': 'Asia/Tokyo' });
  await click('Save export');
  await page.getByText('in Asia/Tokyo').waitFor();
  expect(await admin.list('exports')).toMatchObject([{ query: null, runs: { filter: { status: ['error'] } } }]);
});

test('a result keeps every digit of its JSON, and the order of its columns', async () => {
  const { admin, save } = await shop.workspace();
  const json = '{"a": [0.10000000000000000001, "}\\",:"], "id": 9007199254740993}';
  await save(
    'exact',
    `select '${json}'::jsonb as doc, '-12345678901234567890'::jsonb as "2026", '{:,}' as "a"":", null as __proto__`,
  );
  const { page, click } = await open(admin, 'queries&id=exact');
  await click('Run');
  await page.getByText('1 row.').waitFor();
  const result = page.getByRole('region', { name: 'Result' });
  expect(await result.locator('th').allTextContents()).toEqual(['doc', '2026', 'a":', '__proto__']);
  expect(await result.locator('td').allTextContents()).toEqual([json, '-12345678901234567890', '{:,}', 'null']);
});

test('an operator on a phone changes and removes connections and folders', async () => {
  const { id, admin, operator, save, schedule } = await shop.workspace();
  await operator.post('/v1/connections', { name: 'old', url: shop.readerUrl });
  await save('who', 'select 1 as n', { connection: 'old' });
  await schedule('who', { version: 1 });
  await save('who', 'select current_database() as name');
  const { page, click, follow, answer, questions } = await open(operator, `queries&workspace=${id}`, PHONE);
  const form = editorOf(page);
  const row = (name) => page.getByRole('region').getByRole('row', { name });

  await click('Remove', row(/^shop/));
  await page.getByRole('alert').getByText('A query uses this connection').waitFor();
  await click('Change', row(/^shop/));
  await form.getByLabel('New URL').fill(await readerUrl(process.env.DATABASE_URL));
  expect([await overflowOf(page), await accessibilityFaults(page)]).toEqual([0, []]);
  await click('Save', form);
  await form.waitFor({ state: 'detached' });
  expect((await admin.get('/q/who')).body.rows).toEqual([
    { name: new URL(process.env.DATABASE_URL).pathname.slice(1) },
  ]);
  await click('Remove', row(/^old/));
  await row(/^old/).waitFor({ state: 'detached' });
  expect(questions.at(-1)).toContain('who: It runs version 1 of who');

  await schedule('who');
  await follow('Exports');
  await click('Change', row(/^s3/));
  await fill(form, { Folder: 'moved' });
  await click('Save', form);
  await row(/^moved/).waitFor();
  expect(await overflowOf(page)).toBe(0);
  answer(false);
  await click('Remove', row(id));
  await eventually(() => questions.at(-1)).toMatch(/Remove the folder.*will stop.*who: It writes to/s);
  expect((await admin.get('/v1/destinations')).body.destinations).toEqual([`${id}/`, 'moved/']);
  await click('Remove', row(id));
  await page.getByText('Cannot run. This workspace may write only in moved/').waitFor();
});

test('an admin sees what members miss, accepts it under the same mask, and opens and closes versions', async () => {
  const { admin, save, alter, rows, schedule, table } = await peopleIn(shop);
  await save('select * from $t', { mask: ['email'] });
  await schedule('people', { version: 1, key_name: 'acme' });
  await alter(RENAME_AND_REUSE);
  const { page, click, questions } = await open(admin, 'queries&id=people', PHONE);
  const notice = page.getByText('Members are not given these new columns: email_old');
  const version = (number) =>
    page.getByRole('region', { name: 'Versions' }).getByRole('row', { name: new RegExp(`^${number}`) });
  await notice.waitFor();
  await click('New version');
  await fill(editorOf(page), { SQL: `select id, email_old, email from ${table}` });
  await click('Save query');
  await page.getByText(/^Version 2, .* masks email, email_old/).waitFor();
  await notice.waitFor({ state: 'detached' });
  expect(await rows()).toEqual([{ id: 1 }]);
  expect(questions).toEqual([expect.stringMatching(/will stop.*Version 1 of people is closed/s)]);

  await version(1).getByText('It shows a column').waitFor();
  expect([await overflowOf(page), await accessibilityFaults(page)]).toEqual([0, []]);
  await click('Keep open', version(1));
  await version(1).getByText('Kept open').waitFor();
  expect(await rows(1)).toEqual([{ id: 1, name: 'Ann' }]);
  await click('Retire', version(1));
  await version(1).getByText('It is retired').waitFor();
  expect(questions.at(-1)).toMatch(/Close version 1.*will stop/s);
  await click('Reopen', version(1));
  await version(1).getByText('It shows a column').waitFor();
});
