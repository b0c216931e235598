import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import pg from 'pg';
import { findPostgres } from '../../libs/private-servers/src/postgres/find.js';
import { run } from '../../libs/private-servers/src/run.js';
import { createDatabase, sql } from '../harness/database.js';
import { waitFor } from '../harness/index.js';

/** The settings of both servers. A subscriber otherwise rests for seconds before it starts a worker or confirms a position. */
export const REPLICATING = {
  wal_level: 'logical',
  wal_retrieve_retry_interval: '100ms',
  wal_receiver_status_interval: '1s',
  max_replication_slots: '20',
};

export const logOf = async (server) => (await readFile(join(server.dataDir, 'postgres.log'), 'utf8')).split('\n');

/** An application's table beside Runfeed's, and a publication of the whole database. */
export const publishAll = (url) =>
  sql(url, 'create table public.orders (id serial primary key); create publication everything for all tables');

/** Every table of Runfeed that a publication can carry, whatever the format. */
export async function loggedTables(url) {
  const tables = await sql(
    url,
    `select oid::regclass::text as name from pg_class
     where relnamespace = 'runfeed'::regnamespace and relkind = 'r' and relpersistence = 'p' order by 1`,
  );
  return tables.map(({ name }) => name);
}

const rowsOf = async (url, table) =>
  (await sql(url, `select string_agg(t::text, e'\\n' order by t::text) as rows from only ${table} t`))[0].rows;

/** A database on `server` that subscribes to the publication `everything`. */
export class LogicalSubscriber {
  static async start(server, publisherUrl) {
    const subscriber = new LogicalSubscriber(await createDatabase(server.url), publisherUrl);
    await subscriber.copySchema();
    const connection = pg.escapeLiteral(publisherUrl);
    await subscriber.sql(`create subscription ${subscriber.name} connection ${connection} publication everything`);
    await subscriber.copied();
    return subscriber;
  }

  constructor({ name, url }, publisherUrl) {
    Object.assign(this, { name, url, publisherUrl });
  }

  sql(text) {
    return sql(this.url, text);
  }

  async copySchema(...flags) {
    const bin = await findPostgres();
    const options = ['--schema-only', '--no-owner', '--no-privileges', '--no-publications', ...flags];
    const input = await run(join(bin, 'pg_dump'), [...options, this.publisherUrl]);
    await run(join(bin, 'psql'), ['--quiet', '--set=ON_ERROR_STOP=1', this.url], { input });
  }

  /** Waits for the first copy of every table. */
  copied() {
    const probe = async () => (await this.sql(`select from pg_subscription_rel where srsubstate <> 'r'`)).length === 0;
    return waitFor('the first copy', probe, { intervalMs: 100 });
  }

  /** Waits until it has confirmed all that the publisher has written so far. */
  async caughtUp() {
    const [{ lsn }] = await sql(this.publisherUrl, 'select pg_current_wal_lsn() as lsn');
    const confirmed = 'select from pg_replication_slots where slot_name = $1 and confirmed_flush_lsn >= $2';
    const probe = async () => (await sql(this.publisherUrl, confirmed, [this.name, lsn])).length > 0;
    await waitFor('the subscriber to catch up', probe, { intervalMs: 100 });
  }

  /** A running Runfeed never stops writing, so each table is compared until it is the same on both sides. */
  async hasSame(tables) {
    for (const table of tables) {
      const probe = async () => (await rowsOf(this.publisherUrl, table)) === (await rowsOf(this.url, table));
      await waitFor(`the same rows in ${table}`, probe, { intervalMs: 50 });
    }
  }

  async getsNewOrder() {
    await sql(this.publisherUrl, 'insert into public.orders default values');
    await this.hasSame(['public.orders']);
  }
}
