// A mask lasts from version to version until an admin removes it.
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { waitFor } from '../harness/index.js';
import { PLANTED, useShop } from '../harness/shop.js';
import { expectProblem } from '../harness/vitest.js';
import { peopleIn, RENAME_AND_REUSE, SWAP } from './people.js';

const shop = await useShop({ shared: true });
const ALL = 'select * from $t';
const ANN = { id: 1, name: 'Ann' };

async function masked(sql = ALL) {
  const people = await peopleIn(shop);
  await people.save(sql, { mask: ['email'] });
  const refusalOf = async (...draft) => expectProblem(await people.trySave(...draft), 400, 'validation_failed').detail;
  const unmasked = async () => (await people.audit('saved_query.saved')).map((data) => data.unmasked);
  return { ...people, refusalOf, unmasked };
}

test('a version with no mask keeps the latest, and only a list removes it, which the audit event tells', async () => {
  const { save, check, rows, unmasked, exported, file } = await masked();
  expect([await check(ALL), await check(ALL, { mask: [] })]).toEqual([{ changed: [] }, { changed: ['mask'] }]);
  for (const fields of [{}, { mask: null }]) expect((await save(ALL, fields)).mask).toEqual(['email']);
  expect(await rows()).toEqual([ANN]);
  await exported('people', { key_name: 'acme' });
  expect(JSON.parse(await file('people'))).toEqual(ANN);

  await save(ALL, { mask: ['name'] });
  expect(await rows()).toEqual([{ id: 1, email: PLANTED }]);
  await save(ALL, { mask: [] });
  expect(await unmasked()).toEqual([[], [], [], ['email'], ['name']]);
});

test.each(['email', 'email as contact'])('a dropped column is masked when it comes back as %s', async (column) => {
  const { save, rows } = await masked('select id, email from $t');
  expect((await save('select id, name from $t')).mask).toEqual(['email']);
  await save('select id, name from $t', { mask: ['email'] });
  await save(`select id, name, ${column} from $t`);
  expect(await rows()).toEqual([ANN]);
});

test.each([
  ['an alias', 'select 1', 'select id, name, email as contact from $t', [ANN]],
  ['a rename', RENAME_AND_REUSE, ALL, [ANN]],
  ['a swap', SWAP, ALL, [{ id: 1 }]],
])('a kept mask follows its column through %s', async (_case, change, sql, expected) => {
  const { alter, save, rows } = await masked();
  await alter(change);
  await save(sql);
  expect(await rows()).toEqual(expected);
});

test('a list that leaves out the new name of a masked column is audited as unmasking it', async () => {
  const { alter, save, unmasked } = await masked();
  await alter(RENAME_AND_REUSE);
  await save(ALL, { mask: ['email'] });
  expect(await unmasked()).toEqual([[], ['email_old']]);
});

test('a second name that the admin left unmasked stays so', async () => {
  const sql = 'select email, email as contact from $t';
  expect((await (await masked(sql)).save(sql)).mask).toEqual(['email']);
});

test('a mask that cannot be followed must be given anew', async () => {
  const { admin, table, save, refusalOf } = await masked();
  const disguised = 'select id, lower(email) as contact from $t';
  expect(await refusalOf(disguised)).toContain('masks "email", whose values "contact" may now hold');
  const draft = { name: 'people', connection: 'shop', sql: disguised.replace('$t', table) };
  expectProblem(await admin.post('/v1/queries/check', draft), 400, 'validation_failed');
  expect(await refusalOf(disguised, { mask: ['email'] })).toContain('no column "email"');
  await save('select id from $t');
  expect(await refusalOf('select id, email as contact from $t', { mask: ['email'] })).toContain('may now hold');
  await save(disguised, { mask: ['contact'] });
});

test.each([RENAME_AND_REUSE, SWAP])('so must that of a union, after: %s', async (change) => {
  const sql = `${ALL} union ${ALL}`;
  const { alter, refusalOf } = await masked(sql);
  await alter(change);
  expect(await refusalOf(sql)).toContain('may now hold');
});

test('origins say nothing about another connection', async () => {
  const { operator, refusalOf } = await masked('select id, email from $t');
  await operator.post('/v1/connections', { name: 'other', url: shop.readerUrl });
  expect(await refusalOf('select id, name from $t', { connection: 'other' })).toContain('may now hold');
});

test('a save that is overtaken keeps the mask of the version that overtook it', async () => {
  const { table, alter, save, rows } = await peopleIn(shop);
  await save(ALL);
  await alter('create table $t_gate ()');
  const gate = new pg.Client(shop.url);
  await gate.connect();
  onTestFinished(() => gate.end());
  await gate.query(`begin; lock ${table}_gate`);
  const slow = save(`${ALL} where not exists (select from $t_gate)`);
  const waiting = () => shop.sql(`select from pg_locks where not granted and relation = '${table}_gate'::regclass`);
  await waitFor('the save to wait', async () => (await waiting()).length > 0);
  await save(ALL, { mask: ['email'] });
  await gate.query('commit');
  expect(await slow).toMatchObject({ version: 3, mask: ['email'] });
  expect(await rows()).toEqual([ANN]);
});
