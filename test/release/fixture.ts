// A fixture is a release's database and its answers, in one file. The full check writes it for the quick test.
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import pg from 'pg';
import { expect } from 'vitest';
import { migrate } from '#postgres';
import { MIGRATIONS } from '../../libs/postgres/src/migrations/index.js';

const fileOf = (format) => new URL(`fixtures/format-${format}.json`, import.meta.url);

const DATE_AND_TIME = /(\d{4}-\d\d-\d\d)([T ])(\d\d:\d\d:\d\d)/g;

/** Runs `use` in one transaction, on a connection that leaves every value as PostgreSQL's text. */
async function inTransaction(databaseUrl, use) {
  const client = new pg.Client({ connectionString: databaseUrl, types: { getTypeParser: () => (text) => text } });
  await client.connect();
  try {
    await client.query(`begin isolation level repeatable read; set local timezone = 'UTC'`);
    const result = await use(client);
    await client.query('commit');
    return result;
  } finally {
    await client.end();
  }
}

/**
 * All that is stored: each table as its column names followed by its rows, the sequences, and runs' text in Redis. A table
 * that others inherit from is left out if it has no rows of its own.
 */
export async function dump(deployment) {
  const database = await inTransaction(deployment.databaseUrl, async (client) => {
    const rowsOf = async (text) => (await client.query({ text, rowMode: 'array' })).rows;
    const layouts = await rowsOf(`select relname, relhassubclass, json_agg(attname order by attnum)
      from pg_class c join pg_attribute on attrelid = c.oid
      where relnamespace = 'runfeed'::regnamespace and relkind = 'r' and attnum > 0 and not attisdropped and attgenerated = ''
      group by 1, 2 order by 1`);
    const tables = {};
    for (const [table, isParent, names] of layouts) {
      const columns = JSON.parse(names);
      const rows = await rowsOf(`select ${quoted(columns)} from only runfeed.${table}`);
      if (rows.length > 0 || isParent === 'f') tables[table] = [columns, ...rows];
    }
    const sequences = await rowsOf(`select sequencename, last_value from pg_sequences where schemaname = 'runfeed'`);
    return { tables, sequences: Object.fromEntries(sequences) };
  });
  const redis = {};
  for (const key of await deployment.redis('KEYS', deployment.redisKey('text:*'))) {
    redis[key] = await deployment.redis('GET', key);
  }
  return { ...database, redis };
}

const quoted = (columns) => columns.map(pg.escapeIdentifier).join();

/** The rows of one table of a dump, as objects. */
export function rowsIn({ tables }, table) {
  const [columns, ...rows] = tables[table];
  return rows.map((row) => Object.fromEntries(columns.map((column, index) => [column, row[index]])));
}

/** Builds the released schema in an empty database from this checkout's first migrations, and loads a dump into it. */
export async function restore(databaseUrl, dumped) {
  // The rows with no timestamp only record that a migration's online steps have run.
  const released = rowsIn(dumped, 'migrations').flatMap(({ name, timestamp }) => (timestamp === '0' ? [] : name));
  const migrations = MIGRATIONS.slice(0, released.length);
  expect(migrations.map(({ name }) => name)).toEqual(released);
  await migrate(databaseUrl, { migrations });

  await inTransaction(databaseUrl, async (client) => {
    // Workers of format 2 made these tables.
    for (const table of Object.keys(dumped.tables).filter((name) => /^runs_\d+$/.test(name))) {
      await client.query(
        `create table runfeed.${table} (like runfeed.history including indexes) inherits (runfeed.history)`,
      );
    }
    // This turns off foreign keys, and the triggers whose rows the dump already holds.
    await client.query('set local session_replication_role = replica');
    for (const [table, [columns, ...rows]] of Object.entries(dumped.tables)) {
      await client.query(`delete from only runfeed.${table}`);
      const places = columns.map((_, index) => `$${index + 1}`).join();
      const insert = `insert into runfeed.${table} (${quoted(columns)}) overriding system value values (${places})`;
      for (const row of rows) await client.query(insert, row);
    }
    for (const [name, value] of Object.entries(dumped.sequences)) {
      await client.query('select setval($1, $2)', [`runfeed.${name}`, value]);
    }
  });
}

/** JSON with a line for each member, down to `depth` levels. */
function layOut(value, depth) {
  if (depth === 0 || typeof value !== 'object' || value === null) return JSON.stringify(value);
  if (Array.isArray(value)) return `[\n${value.map((item) => layOut(item, depth - 1)).join(',\n')}\n]`;
  return `{\n${Object.entries(value)
    .map(([name, item]) => `${JSON.stringify(name)}: ${layOut(item, depth - 1)}`)
    .join(',\n')}\n}`;
}

export async function writeFixture(format, fixture) {
  const parts = Object.entries(fixture).map(([name, part]) => `"${name}": ${layOut(part, name === 'dumped' ? 3 : 1)}`);
  await mkdir(new URL('.', fileOf(format)), { recursive: true });
  await writeFile(fileOf(format), `{\n${parts.join(',\n')}\n}\n`);
}

/**
 * Reads a fixture as if it had been recorded just now, with its webhooks at `receiverUrl`. Every time in it moves by the
 * same whole minutes, in rows, envelopes and answers alike, so nothing in it ever expires.
 */
export async function readFixture(format, receiverUrl) {
  const text = await readFile(fileOf(format), 'utf8');
  const recorded = JSON.parse(text);
  const age = Math.floor((Date.now() - recorded.recordedAt) / 60_000) * 60_000;
  const moved = text.replace(DATE_AND_TIME, (_, date, separator, time) =>
    new Date(Date.parse(`${date}T${time}Z`) + age).toISOString().slice(0, 19).replace('T', separator),
  );
  return JSON.parse(moved.replaceAll(recorded.receiverUrl, receiverUrl));
}
