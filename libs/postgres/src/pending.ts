// Compares the table of migrations with this build.
import { StartupError } from '#runtime';
import { CHECK_FORMAT, NEWER_FORMAT } from './format.js';
import { readFunctionFiles, type FunctionFile } from './functions.js';
import { MIGRATIONS } from './migrations/index.js';
import type { Migration } from './migrations/migration.js';
import { queryOne, type Queryable } from './queryable.js';

export const onlineNameOf = ({ name }: Migration): string => `${name} (online steps)`;

export interface Pending {
  /** Migrations and their online steps, by name. */
  steps: string[];
  functions: FunctionFile[];
  isEmpty: boolean;
}

/** It fails if the database has a newer format. */
export async function readPending(db: Queryable, migrations = MIGRATIONS): Promise<Pending> {
  const { hasTable, hasFormat } = await queryOne<Record<'hasTable' | 'hasFormat', boolean>>(
    db,
    `select to_regclass('runfeed.migrations') is not null as "hasTable", to_regprocedure($1) is not null as "hasFormat"`,
    [CHECK_FORMAT],
  );
  const rows = hasTable ? await db.query<{ name: string; timestamp: number }>('select * from runfeed.migrations') : [];
  const applied = new Set(rows.map(({ name }) => name));
  // A release that changes a function adds a migration, so an unknown one means that the functions are newer too.
  const isNewer = rows.some((row) => row.timestamp > 0 && !migrations.some(({ name }) => name === row.name));
  if (isNewer && !hasFormat) throw new StartupError(NEWER_FORMAT);
  return {
    steps: migrations
      .flatMap((migration) => (migration.online ? [migration.name, onlineNameOf(migration)] : migration.name))
      .filter((name) => !applied.has(name)),
    functions: isNewer ? [] : readFunctionFiles().filter(({ record }) => !applied.has(record)),
    isEmpty: rows.length === 0,
  };
}

export async function pendingMigrations(db: Queryable): Promise<string[]> {
  const { steps, functions } = await readPending(db);
  return functions.length > 0 ? [...steps, 'the functions'] : steps;
}

export async function requireCurrentSchema(db: Queryable): Promise<void> {
  const pending = await pendingMigrations(db);
  if (pending.length > 0) throw new StartupError('The database schema is not up to date. Run "runfeed migrate".');
}
