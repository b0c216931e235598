// Keeps processes and a database of different formats apart.
import { setTimeout as sleep } from 'node:timers/promises';
import { StartupError, timerMs } from '#runtime';
import { sqlStateOf } from './errors.js';
import { FORMAT } from './migrations/index.js';
import type { Queryable } from './queryable.js';

/** format-3.sql says what this call is for. */
export const CHECK_FORMAT = `runfeed.format_${FORMAT}()`;

export const NEWER_FORMAT = `The database has a newer format than ${FORMAT}. Run the release that migrated it.`;

const UNDEFINED_FUNCTION = '42883';

export const failedFormatCheck = (error: unknown): boolean =>
  sqlStateOf(error) === UNDEFINED_FUNCTION && (error as Error).message.includes(CHECK_FORMAT);

/** Every role asks PostgreSQL something each second. A pooler keeps idle connections under the name of their last client. */
const QUIET_SECONDS = 3;
const WAIT_MS = 6000;

/** Formats 1 and 2 gave no number in their name. */
const OLDER_NAMES = ['runfeed', ...Array.from({ length: FORMAT - 1 }, (_, index) => `runfeed format ${index + 1}`)];

/** Fails unless the processes of older formats are gone, as far as PostgreSQL shows them. */
export async function requireNoOlderProcess(db: Queryable): Promise<void> {
  const sql = `select from pg_stat_activity where datname = current_database() and application_name = any ($1)
    and (state = 'idle' and state_change < now() - interval '${QUIET_SECONDS} s') is not true`;
  for (const deadline = performance.now() + timerMs('older_processes', WAIT_MS); ; await sleep(250)) {
    const { length } = await db.query(sql, [OLDER_NAMES]);
    if (length === 0) return;
    if (performance.now() < deadline) continue;
    throw new StartupError(
      `This upgrade converts the database to format ${FORMAT}, but an older Runfeed is using it (connections: ${length}). ` +
        'Stop every core, gateway, relay and worker, then run "runfeed migrate" again.',
    );
  }
}
