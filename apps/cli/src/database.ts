import { rebuildHistory } from '#history';
import { forceRecovery } from '#log';
import { DatabaseUnavailable, explainRefusal, migrate, Pool, type ReportProgress } from '#postgres';
import { logger, parseEnvironment, settingsSchema, StartupError } from '#runtime';

const databaseUrl = () => parseEnvironment(settingsSchema.pick({ DATABASE_URL: true }), process.env).DATABASE_URL;

const PROGRESS_EVERY_MS = 2000;

/** Prints a step's first report, and then a line every few seconds. */
function progressLines(): ReportProgress {
  const printedAt = new Map<string, number>();
  return (what, done, total) => {
    if (performance.now() - (printedAt.get(what) ?? -Infinity) < PROGRESS_EVERY_MS) return;
    printedAt.set(what, performance.now());
    console.log(`${what}: ${done.toLocaleString('en')} of about ${Math.max(done, total).toLocaleString('en')}`);
  };
}

/** Brings a database up to date, and returns the names of the migrations that it needed. */
export async function upgradeDatabase(url: string): Promise<string[]> {
  const report = progressLines();
  const applied = await migrate(url, { report });
  const pool = new Pool(url, 1, 600_000);
  await rebuildHistory(pool, report).finally(() => pool.end());
  return applied;
}

export async function runMigrations(): Promise<void> {
  const applied = await upgradeDatabase(databaseUrl());
  console.log(applied.length > 0 ? `Applied ${applied.join(', ')}.` : 'The schema is up to date.');
}

export async function markRestored(): Promise<void> {
  const pool = new Pool(databaseUrl(), 1, 60_000);
  try {
    // The pool's log line would only repeat what is printed here.
    logger.level = 'silent';
    await forceRecovery(pool);
    console.log('Every log has jumped to new numbers. What survived stays readable, and a lost cursor gets 410.');
    console.log('Repeat the revocations, deletions and erasures that were made since the backup.');
  } catch (error) {
    explainRefusal(error);
    if (!(error instanceof DatabaseUnavailable)) throw error;
    throw new StartupError('PostgreSQL is out of reach or busy. Check DATABASE_URL, and run this again.');
  } finally {
    await pool.end();
  }
}
