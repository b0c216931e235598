// Compares whole databases, without naming any table.
import { expect } from 'vitest';
import { createMigratedDatabase } from '../harness/database.js';
import { sql } from '../harness/index.js';
import { dumpSchema } from '../postgres/schema/dump.js';

export async function expectFreshSchema(databaseUrl) {
  const fresh = await createMigratedDatabase(databaseUrl);
  try {
    expect(await dumpSchema(databaseUrl)).toBe(await dumpSchema(fresh.url));
  } finally {
    await fresh.drop();
  }
}

/** The schema, and a checksum of each table. It covers `xmin`, so an update that changes no value shows too. */
export async function snapshot(databaseUrl) {
  const tables = await sql(databaseUrl, `select tablename from pg_tables where schemaname = 'runfeed' order by 1`);
  const checksums = tables.map(
    ({ tablename }) => `select '${tablename}' as name,
      concat(count(*), ' rows, ', sum(hashtextextended(t::text || t.xmin::text, 0))) as checksum from only runfeed.${tablename} t`,
  );
  const rows = await sql(databaseUrl, checksums.join(' union all '));
  return {
    schema: await dumpSchema(databaseUrl),
    tables: Object.fromEntries(rows.map(({ name, checksum }) => [name, checksum])),
  };
}
