import { afterAll, beforeAll, expect, test } from 'vitest';
import { migrate } from '#postgres';
import { FORMATS } from '../../libs/postgres/src/migrations/index.js';
import { createDatabase, sql } from '../harness/database.js';

let database;

beforeAll(async () => {
  database = await createDatabase(process.env.DATABASE_URL);
  await migrate(database.url, { migrations: FORMATS.slice(0, 2).flat() });
  await sql(
    database.url,
    `insert into runfeed.workspaces (id) values ('shop');
     insert into runfeed.keys (workspace_id, name, role, read_only, scopes, revoked_at) values
       ('shop', 'full', 'admin', false, null, null), ('shop', 'reader', 'admin', false, '{read}', null),
       ('shop', 'former', 'admin', false, null, now());
     insert into runfeed.key_secrets (hash, workspace_id, key_name) values
       ('aa', 'shop', 'full'), ('2:bb', 'shop', 'reader'), ('cc', 'shop', 'full'), ('2:cc', 'shop', 'reader');
     insert into runfeed.set_aside (id, staged_at, workspace_id, kind, body, reason) values
       (1, now(), 'shop', 'event', '{"name": "waiting"}', 'labels: Not known here. Remove it.'),
       (2, now(), 'shop', 'event', '{"name": "refused"}', 'A fault.')`,
  );
  await migrate(database.url);
});
afterAll(() => database.drop());

test('every secret of format 2 is found by its plain hash, and none gains rights', async () => {
  expect(await sql(database.url, 'select hash, key_name from runfeed.key_secrets order by hash')).toEqual([
    { hash: 'aa', key_name: 'full' },
    { hash: 'bb', key_name: 'reader' },
    { hash: 'cc', key_name: 'reader' },
  ]);
});

test('a row that waited for a newer relay is staged again, and any other stays set aside', async () => {
  const rowsOf = (table) => sql(database.url, `select id::int, body from runfeed.${table}`);
  expect(await rowsOf('staged')).toEqual([{ id: 1, body: '{"name": "waiting"}' }]);
  expect(await rowsOf('set_aside')).toEqual([{ id: 2, body: '{"name": "refused"}' }]);
});

test('a revoked key stays revoked, and no other key counts as that', async () => {
  const revoked = `select name from unnest('{full,former,unknown}'::text[]) name where runfeed.is_revoked('shop', name)`;
  expect(await sql(database.url, revoked)).toEqual([{ name: 'former' }]);
});
