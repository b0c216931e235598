import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findPostgres } from '../../../libs/private-servers/src/index.js';
import { run } from '../../../libs/private-servers/src/run.js';

export const SCHEMA_FILE = fileURLToPath(new URL('../../../libs/postgres/schema.sql', import.meta.url));

/** The schema as pg_dump prints it, without the lines that differ between its versions. */
export async function dumpSchema(url) {
  const dump = await run(join(await findPostgres(), 'pg_dump'), ['--schema-only', '--no-owner', '-n', 'runfeed', url]);
  const lines = dump.split('\n').filter((line) => !/^(--|SET |SELECT pg_catalog|\\(un)?restrict )/.test(line));
  return lines.join('\n');
}

/** What `schema.sql` must hold. Each function has its own file, so the dump's copy is left out. */
export function withoutFunctions(dump) {
  const statements = dump
    .replace(/^CREATE FUNCTION .*?^    AS (\$_*\$).*?\1;$/gms, '')
    .replace(/^REVOKE ALL ON FUNCTION .*$/gm, '')
    .replace(/\n{3,}/g, '\n\n');
  const header = '-- The tables after all migrations. `npm run migration` writes this file; it is only for reading.';
  return `${header}\n\n${statements.trim()}\n`;
}
