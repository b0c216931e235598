// Each SQL function has one copy: a `.sql` file in the lib that owns it, with its triggers and grants. A view is kept the
// same way. `migrate` applies the files that have changed, and records their hashes.
import { hash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Queryable } from './queryable.js';

/** The build copies the files, so they are at the same place beside the compiled code. */
const LIBS = fileURLToPath(new URL('../..', import.meta.url));

export interface FunctionFile {
  /** `lock-head.sql` has the name `lock_head`. */
  name: string;
  text: string;
  /** The name under which the table of migrations records this text. */
  record: string;
}

export function readFunctionFiles(): FunctionFile[] {
  return readdirSync(LIBS, { withFileTypes: true })
    .filter((lib) => lib.isDirectory())
    .flatMap(({ name }) => sqlFilesUnder(join(LIBS, name, 'src')))
    .map((path) => {
      const [name, text] = [basename(path, '.sql').replaceAll('-', '_'), readFileSync(path, 'utf8')];
      return { name, text, record: `runfeed.${name} ${hash('sha256', text).slice(0, 12)}` };
    })
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}

function sqlFilesUnder(folder: string): string[] {
  return readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((path) => path.endsWith('.sql'))
    .map((path) => join(folder, path));
}

/** A function may name a view or a function of any file. So views come first, and triggers and calls come last. */
const rankOf = (statement: string): number =>
  ['create or replace view', 'create or replace function', ''].findIndex((start) => statement.startsWith(start));

/** `db` must be within a transaction, so that the functions change together. */
export async function applyFunctions(db: Queryable, files: FunctionFile[]): Promise<void> {
  const statements = files.flatMap(({ text }) => text.split(/^(?=create or replace |do \$\$)/m).slice(1));
  await db.query('set local check_function_bodies = off');
  for (const statement of statements.toSorted((a, b) => rankOf(a) - rankOf(b))) await db.query(statement);
  // PostgreSQL opens a new function to every role.
  await db.query('revoke execute on all functions in schema runfeed from public');
  await db.query(
    `with outdated as (
       delete from runfeed.migrations where split_part(name, ' ', 1) in (select split_part(unnest($1::text[]), ' ', 1))
     ) insert into runfeed.migrations (timestamp, name) select 0, unnest($1::text[])`,
    [files.map(({ record }) => record)],
  );
}
