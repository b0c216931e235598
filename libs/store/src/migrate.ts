import { MigrationExecutor } from 'typeorm';
import { StartupError } from '#runtime';
import { createDataSource } from './connection.js';
import { DatabaseUnavailable, rethrowSorted, sqlStateOf } from './errors.js';
import { MIGRATIONS } from './migrations/index.js';
import { queryOne, type Queryable } from './pool.js';

/** Stops a start that waiting cannot help. */
export function explainRefusal(error: unknown): void {
  if (!(error instanceof DatabaseUnavailable)) return;
  const state = sqlStateOf(error);
  if (state?.startsWith('28')) throw new StartupError('PostgreSQL refused the user or password in DATABASE_URL.');
  if (state === '3D000') throw new StartupError('The database that DATABASE_URL names does not exist. Create it.');
}

export async function pendingMigrations(db: Queryable): Promise<string[]> {
  const { found } = await queryOne<{ found: boolean }>(
    db,
    `select to_regclass('runfeed.migrations') is not null as found`,
  );
  const applied = found ? await db.query<{ name: string }>('select name from runfeed.migrations') : [];
  return MIGRATIONS.map(({ name }) => name).filter((name) => !applied.some((row) => row.name === name));
}

/** Applies what is pending in one transaction, and names it. A second caller waits, then finds nothing to do. */
export async function migrate(url: string): Promise<string[]> {
  const dataSource = createDataSource(url, { max: 1 });
  await dataSource
    .initialize()
    .catch(rethrowSorted)
    .catch((error: unknown) => {
      explainRefusal(error);
      const { code = 'no answer' } = ((error as Error).cause ?? error) as { code?: string };
      throw new StartupError(`Cannot reach PostgreSQL (${code}). Check DATABASE_URL, and that the server is up.`);
    });
  try {
    return await dataSource.transaction('READ COMMITTED', async (manager) => {
      // A transaction's lock, as a session's would be lost behind a pooler.
      await manager.query(`select pg_advisory_xact_lock(hashtext('runfeed.migrate'))`);
      const [server] = await manager.query<[{ encoding: string; has_schema: boolean }]>(
        `select current_setting('server_encoding') as encoding, to_regnamespace('runfeed') is not null as has_schema`,
      );
      if (server.encoding !== 'UTF8') throw new StartupError(`Runfeed needs a database created with ENCODING 'UTF8'.`);
      // "if not exists" would demand the right to create schemas even of a user who was given this one.
      if (!server.has_schema) await manager.query('create schema runfeed');
      const applied = await new MigrationExecutor(dataSource, manager.queryRunner).executePendingMigrations();
      return applied.map(({ name }) => name);
    });
  } finally {
    await dataSource.destroy();
  }
}
