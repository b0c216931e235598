// What a member gets of a saved query after its tables have been altered.
import { expect, test } from 'vitest';
import { fetchAs, PLANTED, useShop } from '../harness/shop.js';
import { expectProblem } from '../harness/vitest.js';
import { peopleIn, RENAME_AND_REUSE, SWAP } from './people.js';

const shop = await useShop({ shared: true });
const ANN = { id: 1, name: 'Ann' };
const TAKE_NAME = 'alter table $t drop name; alter table $t rename email to name; alter table $t add email text';
const RECREATE = (columns = '*') =>
  `alter table $t rename to $t_0; create table $t as select ${columns} from $t_0; drop table $t_0`;

async function saved(sql = 'select * from $t', fields = { mask: ['email'] }) {
  const people = await peopleIn(shop);
  await people.save(sql, fields);
  const expectRefused = async () =>
    expect(expectProblem(await people.acme.get('/q/people'), 422, 'query_failed').detail).toContain('save it again');
  return { ...people, expectRefused };
}

test.each([
  ['a new column', `alter table $t add ssn text default '${PLANTED}'`, 'ssn'],
  ['a masked column whose name is used again', RENAME_AND_REUSE, 'email_old'],
])('%s is withheld at every entry point, and admins can tell', async (_case, change, column) => {
  const { acme, admin, alter, mcp, exported, file } = await saved();
  await alter(change);
  const json = { columns: ['id', 'name'], rows: [ANN], row_count: 1, truncated: false };
  expect((await acme.get('/q/people')).body).toEqual(json);
  expect(await (await mcp(acme)).call('people')).toEqual(json);
  for (const [format, type, text] of [
    ['ndjson', 'application/x-ndjson', '{"id":1,"name":"Ann"}\n'],
    ['csv', 'text/csv', 'id,name\r\n1,Ann\r\n'],
  ]) {
    expect((await fetchAs(acme, 'people', type)).text).toBe(text);
    expect(await exported('people', { format, key_name: 'acme' })).toMatchObject({ code: 'columns_withheld' });
    expect(await file('people')).toBe(text);
  }
  expect((await admin.get('/q/people')).body.rows).toMatchObject([{ [column]: PLANTED }]);
  expect((await admin.get('/v1/queries/people/columns')).body).toEqual({ withheld: [column], changed: [] });
});

test('saving again accepts a new column, and a check names it without calling it a change', async () => {
  const { alter, rows, save, check } = await saved();
  const sql = 'select * from $t';
  expect(await check(sql)).toEqual({ changed: [] });
  await alter(`alter table $t add city text default 'Oslo'`);
  expect(await check(sql)).toEqual({ changed: [], new_columns: ['city'] });
  expect(await check(`${sql} order by id`)).toEqual({ changed: ['sql'], new_columns: ['city'] });
  expect(await check(sql, { mask: ['email', 'city'] })).toEqual({ changed: ['mask', 'columns'] });
  await save(sql);
  expect(await rows()).toEqual([{ ...ANN, city: 'Oslo' }]);
  expect(await check(sql)).toEqual({ changed: [] });

  await alter('alter table $t drop email');
  expect(await check(sql)).toEqual({ changed: ['columns'] });
  await alter('drop table $t');
  expect([await check(sql), await check('select 1 as id')]).toEqual([{ changed: [] }, { changed: ['sql'] }]);
});

test.each([
  ['two columns swap names', 'select * from $t', SWAP],
  ['two named columns swap names', 'select id, name, email from $t', SWAP],
  ['the masked column takes the name of a dropped one', 'select * from $t', TAKE_NAME],
  ['an expression comes to read the masked column', 'select lower(name) as name, email from $t', SWAP],
  ['the columns of a union swap names', 'select * from $t union select * from $t', SWAP],
  ['a visible column is renamed', 'select * from $t', 'alter table $t rename name to title'],
  ['the table is made anew in another order', 'select * from $t', `${SWAP}; ${RECREATE()}`],
])('members are refused when %s', async (_case, sql, change) => {
  const { admin, alter, expectRefused } = await saved(sql);
  await alter(change);
  await expectRefused();
  await admin.get('/q/people');
  await expectRefused();
  expect((await admin.get('/v1/queries/people/columns')).body.changed).toContain('name');
});

test('a column that was never selected cannot take the name of one that was', async () => {
  const { alter, expectRefused } = await saved('select id, name from $t', {});
  await alter(SWAP);
  await expectRefused();
});

test('a dropped column is simply gone, also beside a new one', async () => {
  const { alter, rows } = await saved();
  await alter('alter table $t drop name, add ssn text');
  expect(await rows()).toEqual([{ id: 1 }]);
});

test('an expression still runs after a column is added before it', async () => {
  const { alter, rows } = await saved('select *, id + 1 as next from $t');
  await alter('alter table $t add ssn text');
  expect(await rows()).toEqual([{ ...ANN, next: 2 }]);
});

test('of two columns with one name, a member gets the one that was saved, or else nothing', async () => {
  const { alter, rows, save, expectRefused } = await saved('select * from $t', {});
  await alter('create table $t_more as select 2 as age');
  await save('select * from $t, $t_more');
  await alter(`alter table $t_more add name text default '${PLANTED}'; alter table $t add age text default 'hidden'`);
  expect(await rows()).toEqual([{ ...ANN, email: PLANTED, age: 2 }]);
  await alter(RECREATE());
  await expectRefused();
});

test('a table that is made anew, as by a restore, is known by its order and then by its new origins', async () => {
  const { alter, rows, expectRefused } = await saved();
  await alter(RECREATE(`*, '${PLANTED}' as ssn`));
  expect(await rows()).toEqual([ANN]);
  await alter(`alter table $t drop ssn; ${TAKE_NAME}`);
  await expectRefused();
});

test('without a mask, a table may be made anew in any order', async () => {
  const { alter, rows } = await saved('select * from $t', {});
  await alter(RECREATE(`'x' as ssn, email, name, id`));
  expect(await rows()).toEqual([{ ...ANN, email: PLANTED }]);
});
