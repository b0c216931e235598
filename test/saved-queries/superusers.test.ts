// A connection whose role can reach the server's files is refused unless the operator insists.
import { expect, onTestFinished, test } from 'vitest';
import { createDatabase, readerUrl, sql } from '../harness/index.js';
import { useShop } from '../harness/shop.js';
import { expectProblem } from '../harness/vitest.js';

const shop = await useShop({ shared: true });

/** The URL of a new role in a new database, after `grants`, in which `$role` stands for it. */
async function urlAfter(grants) {
  const database = await createDatabase(process.env.DATABASE_URL);
  onTestFinished(database.drop);
  const url = await readerUrl(database.url);
  await sql(database.url, grants.replaceAll('$role', new URL(url).username));
  return url;
}

const STARTS_AS_LESSER = 'alter role $role superuser; alter role $role set role = pg_monitor';
const NESTED = `create role $role_top superuser; create role $role_mid noinherit in role $role_top;
  grant $role_mid to $role`;

test.each([
  ['is a superuser', 'alter role $role superuser'],
  ['is a superuser', STARTS_AS_LESSER],
  ['can become the superuser', NESTED],
  ['is a member of pg_read_server_files', 'alter role $role noinherit; grant pg_read_server_files to $role'],
  ['is a member of pg_write_server_files', 'grant pg_write_server_files to $role'],
  ['is a member of pg_execute_server_program', 'grant pg_execute_server_program to $role'],
  ['may call pg_read_file', 'grant execute on function pg_read_file(text) to $role'],
  ['may call lo_import', 'grant execute on function lo_import(text) to public'],
  ['cannot read pg_roles', 'revoke pg_read_all_data from $role; revoke select on pg_roles from public'],
])('a role that %s is refused at every route, unless the operator insists', async (power, grants) => {
  const [{ operator }, url] = await Promise.all([shop.workspace(), urlAfter(grants)]);
  const send = (more) => [
    () => operator.post('/v1/connections/check', { name: 'new', url, ...more }),
    () => operator.post('/v1/connections', { name: 'new', url, ...more }),
    () => operator.request('PUT', '/v1/connections/shop', { body: { url, ...more } }),
  ];
  for (const request of [...send({}), ...send({ allow_superuser: false })]) {
    const { detail } = expectProblem(await request(), 400, 'validation_failed');
    expect(detail).toMatch(new RegExp(`Its role ${power}.*allow_superuser`));
  }
  expect(await operator.list('connections')).toMatchObject([{ name: 'shop', superuser: false }]);
  for (const request of send({ allow_superuser: true })) expect((await request()).status).toBeLessThan(300);
  expect(await operator.list('connections')).toMatchObject([{ superuser: true }, { superuser: true }]);
});

test('a URL cannot hide its superuser behind another session user', async () => {
  const { operator } = await shop.workspace();
  const url = `${shop.url}?options=-csession_authorization%3D${new URL(shop.readerUrl).username}`;
  expectProblem(await operator.post('/v1/connections', { name: 'new', url }), 400, 'validation_failed');
});

test('a stored superuser keeps working and counts as unchanged, and the audit event tells of it', async () => {
  const { admin, acme, operator, save } = await shop.workspace();
  await operator.request('PUT', '/v1/connections/shop', { body: { url: shop.url, allow_superuser: true } });
  await save('one', 'select 1 as n');
  expect((await acme.get('/q/one')).body.rows).toEqual([{ n: 1 }]);
  expect((await operator.post('/v1/connections/check', { name: 'shop', url: shop.url })).body).toEqual({ changed: [] });
  const events = await admin.readLog({ type: 'connection.*' });
  expect(events.map(({ data }) => data)).toEqual([{ superuser: false }, { superuser: true }]);
});
