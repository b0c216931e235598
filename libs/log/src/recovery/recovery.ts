// recover-log.sql says how the logs go on after PostgreSQL has lost commits, and is-continuous.sql how that is noticed.
import { queryOne, type Queryable } from '#postgres';

export async function readEpoch(db: Queryable): Promise<string> {
  return (await queryOne<{ epoch: string }>(db, 'select runfeed.current_epoch() as epoch')).epoch;
}

/** The part of an epoch that names the database. It stays the same through recoveries. */
export const databaseOf = (epoch: string): string => epoch.split('-')[0] ?? epoch;

/** Recovers from a loss that cannot be detected, by removing the evidence that there was none. Gives the new epoch. */
export async function forceRecovery(db: Queryable): Promise<string> {
  await db.query('delete from runfeed.continuity');
  return readEpoch(db);
}
