import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import pg from 'pg';
import { describe, expect, onTestFinished, test } from 'vitest';
import { migrate, pendingMigrations, Pool } from '#postgres';
import { readFunctionFiles } from '../../../libs/postgres/src/functions.js';
import { MIGRATIONS } from '../../../libs/postgres/src/migrations/index.js';
import { cloneDatabase, sql } from '../../harness/database.js';
import { waitFor } from '../../harness/index.js';
import { dumpSchema, SCHEMA_FILE, withoutFunctions } from './dump.js';
import { RELEASED_FUNCTIONS, RELEASED_MIGRATIONS } from './released.js';

async function migrated() {
  const database = await cloneDatabase(process.env.DATABASE_URL, process.env.TEST_TEMPLATE_DATABASE);
  onTestFinished(database.drop);
  return database.url;
}

const adding = (parts) => ({ migrations: [...MIGRATIONS, { name: 'Test9999999999999', tables: '', ...parts }] });

test('every function and view has one file, and no migration holds a function', async () => {
  const rows = await sql(
    await migrated(),
    `select proname as name from pg_proc where pronamespace = 'runfeed'::regnamespace
     union select viewname from pg_views where schemaname = 'runfeed'`,
  );
  expect(readFunctionFiles().map(({ name }) => name)).toEqual(rows.map(({ name }) => name).toSorted());
  expect(MIGRATIONS.filter(({ tables }) => /create (or replace )?(function|trigger)/.test(tables))).toEqual([]);
});

test('schema.sql is what the migrations give', async () => {
  const dump = withoutFunctions(await dumpSchema(await migrated()));
  expect(readFileSync(SCHEMA_FILE, 'utf8'), 'Run "npm run migration".').toBe(dump);
  // recover_log takes this constraint as the sign that a restore is complete.
  expect(dump.match(/ADD CONSTRAINT \w+/g).at(-1)).toBe('ADD CONSTRAINT workspace_limits_workspace_id_fkey');
});

test('every table can be published for logical replication', async () => {
  const withoutKey = await sql(
    await migrated(),
    `select relname from pg_class c where relnamespace = 'runfeed'::regnamespace and relkind = 'r'
       and not exists (select from pg_index where indrelid = c.oid and indisprimary)`,
  );
  expect(withoutKey).toEqual([]);
});

test('the released migrations have not changed, and functions change only together with a new migration', () => {
  const released = MIGRATIONS.slice(0, Object.keys(RELEASED_MIGRATIONS).length);
  const hashOf = ({ tables, online = [] }) =>
    hash('sha256', [tables, ...online.filter((step) => typeof step === 'string')].join());
  expect(Object.fromEntries(released.map((each) => [each.name, hashOf(each)]))).toEqual(RELEASED_MIGRATIONS);
  const functions = hash('sha256', JSON.stringify(readFunctionFiles()));
  expect(released.length < MIGRATIONS.length || functions === RELEASED_FUNCTIONS, 'Add a migration.').toBe(true);
});

describe('the functions', () => {
  const OTHER = `create or replace function runfeed.next_key_version() returns bigint language sql as 'select -7::bigint'`;
  const isOther = async (url) => (await sql(url, 'select runfeed.next_key_version() = -7 as other'))[0].other;

  async function withOtherFunction() {
    const url = await migrated();
    await sql(url, OTHER);
    await sql(url, `update runfeed.migrations set name = name || 'x' where name like 'runfeed.next_key_version %'`);
    const db = new Pool(url, 1, 5000);
    onTestFinished(() => db.end());
    return { url, pending: () => pendingMigrations(db) };
  }

  test('of an older build are replaced', async () => {
    const { url, pending } = await withOtherFunction();
    expect(await pending()).toEqual(['the functions']);
    await migrate(url);
    expect([await isOther(url), await pending()]).toEqual([false, []]);
  });

  test('of a newer build stay', async () => {
    const { url, pending } = await withOtherFunction();
    await sql(url, `insert into runfeed.migrations (timestamp, name) values (9999999999999, 'Newer9999999999999')`);
    await migrate(url);
    expect([await isOther(url), await pending()]).toEqual([true, []]);
  });
});

describe('a migration', () => {
  const isWaiting = (url, text) => async () =>
    (
      await sql(
        url,
        `select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock' and query like $1`,
        [text],
      )
    ).length;

  /** A transaction that has written to `staged`, and stays open. */
  async function openWriter(url) {
    await sql(url, `insert into runfeed.workspaces (id) values ('w'); insert into runfeed.heads values ('w')`);
    const client = new pg.Client(url).on('error', () => {});
    await client.connect();
    onTestFinished(() => client.end());
    await client.query(`begin; select runfeed.emit('w', '{"name":"open"}'::text)`);
    return client;
  }

  test('that waits for a lock lets writers pass', async () => {
    const url = await migrated();
    const writer = await openWriter(url);
    const migrating = migrate(url, adding({ tables: 'alter table runfeed.staged add extra int' }));
    await waitFor('the migration to wait', isWaiting(url, 'alter table%'));
    await sql(url, `select runfeed.emit('w', '{"name":"beside"}'::text)`);
    await writer.query('commit');
    expect(await migrating).toEqual(['Test9999999999999']);
  });

  test('builds an index and backfills beside writers, and goes on after an interruption', async () => {
    const url = await migrated();
    const writer = await openWriter(url);
    const migrations = adding({
      online: [
        'create index concurrently if not exists extra on runfeed.staged (kind)',
        `update runfeed.staged set kind = 'run' where id = (select min(id) from runfeed.staged where kind = 'event')`,
      ],
    });
    const interrupted = expect(migrate(url, migrations)).rejects.toThrow(/canceling statement/);
    await waitFor('the index to wait', isWaiting(url, 'create index%'));
    await sql(url, `select runfeed.emit('w', '{"name":"beside"}'::text)`);
    await sql(
      url,
      `select pg_cancel_backend(pid) from pg_stat_activity where datname = current_database() and query like 'create index%'`,
    );
    await interrupted;
    await writer.query('commit');

    await Promise.all([migrate(url, migrations), migrate(url, migrations)]);
    expect(await sql(url, `select indisvalid from pg_index where indexrelid = 'runfeed.extra'::regclass`)).toEqual([
      { indisvalid: true },
    ]);
    expect(await sql(url, 'select kind from runfeed.staged')).toEqual([{ kind: 'run' }, { kind: 'run' }]);
  });
});
