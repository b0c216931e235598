import { randomBytes } from 'node:crypto';
import pg from 'pg';

const pools = new Map();

/**
 * Runs one statement, and gives the rows. It must leave no state in its session, because the connection is kept for a
 * moment: tests poll with this, and a new connection costs over twenty times the CPU of a small query.
 */
export async function sql(url, text, values = []) {
  if (!pools.has(url)) {
    const pool = new pg.Pool({ connectionString: url, max: Infinity, idleTimeoutMillis: 2000, allowExitOnIdle: true });
    // Tests stop servers and drop databases. The pool then discards its idle connections by itself.
    pools.set(
      url,
      pool.on('error', () => {}),
    );
  }
  return (await pools.get(url).query(text, values)).rows;
}

/** A scratch database on the server at `serverUrl`, as `{name, url, drop}`. It is empty, or a copy of `template`. */
export async function createDatabase(serverUrl, template = 'template0') {
  const name = `runfeed_test_${randomBytes(6).toString('hex')}`;
  await sql(serverUrl, `create database ${name} template ${template}`);
  const url = new URL(serverUrl);
  url.pathname = `/${name}`;
  return { name, url: url.href, drop: () => sql(serverUrl, `drop database ${name} with (force)`) };
}

/** The URL of the same database for a new role, which may read every table and is no superuser. */
export async function readerUrl(databaseUrl) {
  const [username, password] = [`reader_${randomBytes(6).toString('hex')}`, randomBytes(12).toString('hex')];
  await sql(databaseUrl, `create role ${username} login password '${password}' in role pg_read_all_data`);
  return Object.assign(new URL(databaseUrl), { username, password }).href;
}

/** It migrates in this process, because starting `runfeed migrate` takes far longer than the migrations do. */
export async function createMigratedDatabase(serverUrl) {
  const { migrate } = await import('#postgres');
  const database = await createDatabase(serverUrl);
  try {
    await migrate(database.url);
  } catch (error) {
    await database.drop();
    throw error;
  }
  return database;
}

/** A copy of a migrated database. It becomes a database of its own, or it would count as restored, and all copies would share their keys in Redis. */
export async function cloneDatabase(serverUrl, template) {
  const database = await createDatabase(serverUrl, template);
  await sql(database.url, 'update runfeed.deployment set epoch = default');
  await sql(database.url, 'select runfeed.mark_continuous()');
  return database;
}

export async function readEpoch(url) {
  const [{ epoch }] = await sql(url, 'select epoch from runfeed.deployment');
  return epoch;
}
