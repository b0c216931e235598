import { forceRecovery } from '#log';
import { DatabaseUnavailable, explainRefusal, migrate, Pool, type ReportProgress } from '#postgres';
import { logger, parseEnvironment, settingsSchema, StartupError } from '#runtime';

const databaseUrl = () => parseEnvironment(settingsSchema.pick({ DATABASE_URL: true }), process.env).DATABASE_URL;

const PROGRESS_EVERY_MS = 2000;

/** Prints a step's first report, and then a line every few seconds. */
export function progressLines(): ReportProgress {
  let last = { what: '', at: 0 };
  return (what, done, total) => {
    if (what === last.what && performance.now() - last.at < PROGRESS_EVERY_MS) return;
    last = { what, at: performance.now() };
    console.log(`${what}: ${done.toLocaleString('en')} of about ${Math.max(done, total).toLocaleString('en')}`);
  };
}

export async function runMigrations(): Promise<void> {
  const applied = await migrate(databaseUrl(), { report: progressLines() });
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
