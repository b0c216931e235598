import { setTimeout as sleep } from 'node:timers/promises';
import { DataSource, MigrationExecutor, type EntityManager } from 'typeorm';
import { PgClient } from './pg-client.js';
import { OutageLog, StartupError } from '#runtime';
import { ConnectionFault } from './connection-faults.js';
import { connectionConfig } from './connection.js';
import { classifyPgError, explainRefusal, wasRolledBack } from './errors.js';
import { requireNoOlderProcess } from './format.js';
import { applyFunctions } from './functions.js';
import { FORMAT, FORMATS, MIGRATIONS } from './migrations/index.js';
import type { Migration, ReportProgress } from './migrations/migration.js';
import { onlineNameOf, readPending, type Pending } from './pending.js';
import { queryOne, type Queryable } from './queryable.js';
import { PIN_SETTINGS } from './transaction.js';

/** Writers queue behind a migration that waits for a table's lock. So it gives up after this long, and starts over. */
const LOCK_WAIT_MS = 200;
const RETRY_MS = 500;

const MIGRATION_SETTINGS = `${PIN_SETTINGS}; set local standard_conforming_strings = on; set local statement_timeout = 0;
  set local idle_in_transaction_session_timeout = 0; set local client_min_messages = warning`;

export interface MigrateOptions {
  report?: ReportProgress;
  /** Tests pass another list. The functions are applied only if it goes as far as this build's. */
  migrations?: Migration[];
}

const ignore: ReportProgress = () => {};

/** The manager must be that of a transaction. */
const queryableOf = ({ queryRunner }: EntityManager): Queryable => ({
  query: async <Row>(sql: string, values?: unknown[]) =>
    (await queryRunner?.query(sql, values, true))?.records as Row[],
});

/**
 * Applies the pending migrations and then the functions, and returns the names of the migrations. Migrations commit in
 * groups, so the next call resumes one that was cut off. A second caller waits, then finds nothing to do.
 */
export async function migrate(url: string, options: MigrateOptions = {}): Promise<string[]> {
  const { report = ignore, migrations = MIGRATIONS } = options;
  const dataSource = await connect(url);
  const db = inOwnTransactions(dataSource);
  try {
    const { steps, isEmpty } = await readPending(db, migrations);
    if (!isEmpty && steps.includes(FORMATS[FORMAT - 1]?.[0]?.name ?? '')) await requireNoOlderProcess(db);

    const applied: string[] = [];
    for (const group of groupsOf(migrations)) {
      if (group.some(({ name }) => steps.includes(name)))
        applied.push(...(await applyGroup(dataSource, group, migrations)));
      const last = group.at(-1);
      if (!last || !steps.includes(onlineNameOf(last))) continue;
      await asOnlyMigrator(dataSource, migrations, async (_manager, pending) => {
        // A new database has nothing of its user's to convert, so it shows no progress.
        if (pending.steps.includes(onlineNameOf(last)))
          await runOnlineSteps(dataSource, last, isEmpty ? ignore : report);
      });
    }
    if (migrations.length < MIGRATIONS.length) return applied;
    await asOnlyMigrator(dataSource, migrations, async (manager, { functions }) => {
      if (functions.length > 0) await applyFunctions(queryableOf(manager), functions);
    });
    return applied;
  } finally {
    await dataSource.destroy();
  }
}

/**
 * Migrations commit together, up to one that has online steps. So an older process that could not be seen finds either its
 * own format or one in which it can do nothing, and never writes an old kind of row into a table that is already converted.
 */
function groupsOf(migrations: Migration[]): Migration[][] {
  const end = migrations.findIndex(({ online }) => online) + 1;
  return end === 0 ? [migrations] : [migrations.slice(0, end), ...groupsOf(migrations.slice(end))];
}

function applyGroup(dataSource: DataSource, group: Migration[], migrations: Migration[]): Promise<string[]> {
  return asOnlyMigrator(dataSource, migrations, async (manager, { steps }) => {
    const pending = group.filter(({ name }) => steps.includes(name));
    for (const migration of pending) await applyTables(manager, migration);
    return pending.map(({ name }) => name);
  });
}

async function connect(url: string): Promise<DataSource> {
  const dataSource = new DataSource({
    type: 'postgres',
    schema: 'runfeed',
    installExtensions: false,
    // The default logger prints every failed attempt of a migration, also those that are retried.
    logger: 'debug',
    // The pool drops a broken idle connection by itself, and the next query reports the outage.
    poolErrorHandler: () => {},
    extra: { ...connectionConfig(url), Client: PgClient, max: 4 },
  });
  await dataSource
    .initialize()
    .catch(classifyPgError)
    .catch((error: unknown) => {
      explainRefusal(error);
      const cause = (error as Error).cause ?? error;
      if (cause instanceof ConnectionFault) throw new StartupError(`DATABASE_URL: ${cause.message}`);
      const { code = 'no answer' } = cause as { code?: string };
      throw new StartupError(`Cannot reach PostgreSQL (${code}). Check DATABASE_URL, and that the server is up.`);
    });
  return dataSource;
}

function inOwnTransactions(dataSource: DataSource): Queryable {
  return {
    query: (sql, values) =>
      dataSource.transaction('READ COMMITTED', async (manager) => {
        await manager.query(MIGRATION_SETTINGS);
        return queryableOf(manager).query(sql, values);
      }),
  };
}

/**
 * Runs `work` in a transaction that holds the lock for migrating, and tells it what is still pending by then. A session's
 * lock would be lost behind a pooler. The lock is polled for, because a statement that waited for it would block the
 * holder's `create index concurrently`.
 */
async function asOnlyMigrator<T>(
  dataSource: DataSource,
  migrations: Migration[],
  work: (manager: EntityManager, pending: Pending) => Promise<T>,
): Promise<T> {
  const attempt = async (manager: EntityManager): Promise<{ result: T } | undefined> => {
    await manager.query(`${MIGRATION_SETTINGS}; set local lock_timeout = ${LOCK_WAIT_MS}`);
    const [{ locked }] = await manager.query<[{ locked: boolean }]>(
      `select pg_try_advisory_xact_lock(hashtext('runfeed.migrate')) as locked`,
    );
    return locked ? { result: await work(manager, await readPending(queryableOf(manager), migrations)) } : undefined;
  };
  const outage = new OutageLog('Locking a table for the migration');
  for (; ; await sleep(RETRY_MS)) {
    try {
      const done = await dataSource.transaction('READ COMMITTED', attempt);
      if (done) return done.result;
    } catch (error) {
      if (!wasRolledBack(error)) throw error;
      outage.failed(error);
    }
  }
}

async function applyTables(manager: EntityManager, { name, tables }: Migration): Promise<void> {
  const server = await queryOne<{ encoding: string; has_schema: boolean }>(
    queryableOf(manager),
    `select current_setting('server_encoding') as encoding, to_regnamespace('runfeed') is not null as has_schema`,
  );
  if (server.encoding !== 'UTF8') throw new StartupError(`Runfeed needs a database created with ENCODING 'UTF8'.`);
  // "if not exists" would demand the right to create schemas even of a user who was given this one.
  if (!server.has_schema) await manager.query('create schema runfeed');
  const instance = {
    up: () => manager.query(tables),
    down: () => Promise.reject(new Error('A migration cannot be undone. To go back, restore a backup.')),
  };
  const executor = new MigrationExecutor(manager.dataSource, manager.queryRunner);
  await executor.executeMigration({ id: undefined, timestamp: Number(name.slice(-13)), name, instance });
}

/** The steps use other connections than the transaction that holds the lock, so that each commits by itself. */
async function runOnlineSteps(dataSource: DataSource, migration: Migration, report: ReportProgress): Promise<void> {
  const runner = dataSource.createQueryRunner();
  const run = (sql: string, values?: unknown[]) => runner.query(sql, values, true);
  try {
    // An interrupted "create index concurrently" leaves an invalid index, which "if not exists" would accept.
    const invalid =
      await run(`select indexrelid::regclass::text as index from pg_index join pg_class c on c.oid = indexrelid
      where not indisvalid and relnamespace = 'runfeed'::regnamespace`);
    for (const { index } of invalid.records as { index: string }[]) await run(`drop index concurrently ${index}`);
    for (const step of migration.online ?? []) {
      if (typeof step === 'string') while ((await run(step)).affected);
      else await step(inOwnTransactions(dataSource), report);
    }
    await run('insert into runfeed.migrations (timestamp, name) values (0, $1)', [onlineNameOf(migration)]);
  } finally {
    await runner.release();
  }
}
