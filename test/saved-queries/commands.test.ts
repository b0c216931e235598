// Masks, new columns, versions and superusers, through the command line and `apply`.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { start } from '../cli/runfeed.js';
import { NEVER, useShop } from '../harness/shop.js';
import { peopleIn, RENAME_AND_REUSE } from './people.js';

const shop = await useShop({ shared: true });
const ANN = { id: 1, name: 'Ann' };

async function workspace() {
  const people = await peopleIn(shop);
  const { id, operator, table } = people;
  const cli = (line, options = {}) =>
    start(shop.deployment.all('core')[0].url, operator, [...line.split(' '), '-w', id], options).finished();
  const apply = async (sections) => {
    const file = join(shop.folder, `${id}.yaml`);
    await writeFile(file, JSON.stringify({ workspaces: { [id]: sections } }));
    return cli(`apply -f ${file}`, { env: { DB: shop.url } });
  };
  const queryOf = (columns, fields = {}) => ({
    people: { connection: 'shop', sql: `select ${columns} from ${table}`, keys: ['acme'], ...fields },
  });
  return { ...people, cli, apply, queryOf };
}

const refused = (text) => ({ code: 1, stderr: expect.stringContaining(text) });

test('a superuser needs the flag, or the field in a file', async () => {
  const { cli, apply } = await workspace();
  const input = shop.url;
  expect(await cli('connections add db', { input })).toMatchObject(refused('--allow-superuser'));
  for (const command of ['add db', 'set-url shop'])
    expect((await cli(`connections ${command} --allow-superuser`, { input })).items()).toMatchObject([
      { superuser: true },
    ]);
  const url = { env: 'DB' };
  expect(await apply({ connections: { next: { url } } })).toMatchObject(refused('Its role is a superuser'));
  const applied = await apply({ connections: { shop: { url }, next: { url, allow_superuser: true } } });
  expect(applied.items()).toMatchObject([{ action: 'create', name: 'next' }]);
});

test('the commands keep a mask on its column, and open and close versions', async () => {
  const { cli, table, save, alter, rows, schedule } = await workspace();
  await save('select * from $t', { mask: ['email'] });
  await alter(RENAME_AND_REUSE);
  expect((await cli('queries columns people')).items()).toEqual([{ withheld: ['email_old'], changed: [] }]);
  await cli('queries save people', { input: `select * from ${table}` });
  expect(await rows(2)).toEqual([ANN]);
  await schedule('people', { version: 2, key_name: 'acme' });
  await cli('queries save people --no-mask', { input: `select id from ${table}` });
  await cli('queries keep-open people --version 2');
  expect(await rows(2)).toEqual([ANN]);
  expect((await cli('queries reopen people --version 2')).stderr).toContain('The export people can no longer run');
  await cli('queries retire people --version 3');
  expect((await cli('queries versions people')).items()).toMatchObject([
    { version: 3, access: 'retired', mask: [] },
    { version: 2, access: 'auto', closed: expect.stringContaining('shows a column') },
    { version: 1 },
  ]);
});

test('apply keeps a mask that the file leaves out, and shows a new column only once the file names it', async () => {
  const { apply, queryOf, save, alter, rows } = await workspace();
  await save('select * from $t', { mask: ['email'] });
  expect((await apply({ queries: queryOf('*', { max_rows: 9 }) })).items()).toMatchObject([{ detail: 'max_rows' }]);
  await alter(`alter table $t add city text default 'Oslo'`);
  const noted = await apply({ queries: queryOf('*', { max_rows: 9 }) });
  expect(noted).toMatchObject({ code: 0, stdout: '', stderr: expect.stringContaining('do not get: city') });
  expect(await apply({ queries: queryOf('*') })).toMatchObject(refused('accept_columns'));
  expect(await rows()).toEqual([ANN]);

  const queries = queryOf('*', { max_rows: 9, accept_columns: ['city'] });
  expect((await apply({ queries })).items()).toMatchObject([{ detail: 'columns' }]);
  expect(await rows()).toEqual([{ ...ANN, city: 'Oslo' }]);
  expect(await apply({ queries })).toMatchObject({ code: 0, stdout: '' });
});

test('apply refuses to close a version that an export pins, and to pin one that is closed', async () => {
  const { id, apply, queryOf, save, schedule } = await workspace();
  await save('select id, name from $t');
  const pinned = { version: 1, key_name: 'acme' };
  await schedule('people', pinned);
  const exports = {
    people: { query: 'people', cron: NEVER, format: 'ndjson', destination: `${id}/people`, ...pinned },
  };
  const queries = queryOf('id');
  for (const file of [{ queries }, { queries, exports }])
    expect(await apply(file)).toMatchObject({ ...refused('closed to members'), stdout: '' });
  await save('select id from $t');
  expect(await apply({ exports })).toMatchObject(refused('closed to members'));
});

test('an export that is saved again keeps its key, and so its mask, unless the request takes the key away', async () => {
  const { id, admin, cli, apply, save, schedule } = await workspace();
  await save('select * from $t', { mask: ['email'] });
  const spec = { query: 'people', cron: NEVER, format: 'ndjson', destination: `${id}/people` };
  const command = `exports save people --query people --cron @yearly --format csv --destination ${id}/people`;
  const keyOf = async () => (await admin.get('/v1/exports/people')).body.key_name;
  for (const [keep, remove] of [
    [() => schedule('people', { format: 'csv' }), () => schedule('people', { key_name: null })],
    [() => cli(command), () => cli(`${command} --no-key`)],
    [
      () => apply({ exports: { people: { ...spec, format: 'csv' } } }),
      () => apply({ exports: { people: { ...spec, key_name: null } } }),
    ],
  ]) {
    await schedule('people', { key_name: 'acme' });
    await keep();
    expect((await admin.get('/v1/exports/people')).body).toMatchObject({ format: 'csv', key_name: 'acme' });
    await remove();
    expect(await keyOf()).toBeNull();
  }
});
