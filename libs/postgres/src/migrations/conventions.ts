import type { MigrationInterface, QueryRunner } from 'typeorm';

/** Ends every migration that adds a function, which PostgreSQL would otherwise open to all. */
export const CLOSE_FUNCTIONS = 'revoke execute on all functions in schema runfeed from public';

export function refuseToRevert(): Promise<void> {
  return Promise.reject(new Error('A migration cannot be undone. To go back, restore a backup.'));
}

export interface MigrationParts {
  /** Changes to tables, written by hand. They must take a moment, however large the tables are. */
  tables: string;
  /** Copied from the `.sql` files by `npm run migration`. */
  functions: string[];
  /** Statements that call those functions, and must commit together with the tables. */
  calls?: string[];
  /**
   * Work that grows with the data: `create index concurrently if not exists`, `validate constraint`, or one batch of a
   * backfill. Each runs after the migration has committed, again and again until it changes no row, and must be safe to
   * repeat after an interruption.
   */
  online: string[];
}

export interface Migration {
  new (): MigrationInterface;
  name: string;
  parts?: MigrationParts;
}

/** TypeORM takes the order from the 13 digits that end the name. */
export function sqlMigration(name: string, parts: MigrationParts): Migration {
  const migration = class {
    static readonly parts = parts;
    readonly down = refuseToRevert;

    async up(runner: QueryRunner): Promise<void> {
      // Functions may then call each other, in whatever order they are created.
      await runner.query('set local check_function_bodies = off');
      for (const sql of [parts.tables, ...parts.functions, CLOSE_FUNCTIONS, ...(parts.calls ?? [])])
        await runner.query(sql);
    }
  };
  return Object.defineProperty(migration, 'name', { value: name });
}
