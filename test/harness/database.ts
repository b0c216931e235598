import { randomBytes } from 'node:crypto';
import pg from 'pg';
import { Command } from './command.js';

/** Runs one statement on a connection of its own, and gives the rows. */
export async function sql(url, text, values = []) {
  const client = new pg.Client({ connectionString: url });
  await client.connect();
  try {
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}

/** A scratch database on the server at `serverUrl`, as `{name, url, drop}`. It is empty, or a copy of `template`. */
export async function createDatabase(serverUrl, template = 'template0') {
  const name = `runfeed_test_${randomBytes(6).toString('hex')}`;
  await sql(serverUrl, `create database ${name} template ${template}`);
  const url = new URL(serverUrl);
  url.pathname = `/${name}`;
  return { name, url: url.href, drop: () => sql(serverUrl, `drop database ${name} with (force)`) };
}

export async function createMigratedDatabase(serverUrl) {
  const database = await createDatabase(serverUrl);
  const { code, output } = await new Command(['migrate'], { DATABASE_URL: database.url }).finished();
  if (code === 0) return database;
  await database.drop();
  throw new Error(`runfeed migrate failed:\n${output}`);
}

/** A copy of a migrated database. It draws its own epoch, or all copies would share their keys in Redis. */
export async function cloneDatabase(serverUrl, template) {
  const database = await createDatabase(serverUrl, template);
  await sql(database.url, 'update runfeed.installation set epoch = default');
  return database;
}

export async function readEpoch(url) {
  const [{ epoch }] = await sql(url, 'select epoch from runfeed.installation');
  return epoch;
}
