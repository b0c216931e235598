import { queryOne, type Queryable } from '../../pool.js';

/** Deltas renew their run only this often. Each such renewal lasts that much longer, so no run lapses early. */
export const renewalGapSeconds = (timeoutSeconds: number): number => Math.min(timeoutSeconds / 4, 1);

/** Says of each run whether it is running. It waits for no lock, as whoever holds one is renewing or ending that run. */
export async function renewRuns(db: Queryable, runIds: string[]): Promise<boolean[]> {
  const rows = await db.query<{ run_id: string }>(
    `with renewed as (
       update runfeed.long_runs set deadline_at = now() + timeout + least(timeout / 4, '1s') where run_id = any (array(
         select run_id from runfeed.long_runs where run_id = any ($1) and running for no key update skip locked))
     ) select run_id from runfeed.long_runs where run_id = any ($1) and running`,
    [runIds],
  );
  const running = new Set(rows.map((row) => row.run_id));
  return runIds.map((id) => running.has(id));
}

/** Records that these channels have had text, and gives all that have. */
export async function addChannels(db: Queryable, runId: string, channels: string[]): Promise<string[]> {
  const sql = `with added as (
      update runfeed.long_runs set channels = array(select distinct unnest(channels || $2::text[])) where run_id = $1
      returning channels
    ) select coalesce((select channels from added), $2) as channels`;
  return (await queryOne<{ channels: string[] }>(db, sql, [runId, channels])).channels;
}
