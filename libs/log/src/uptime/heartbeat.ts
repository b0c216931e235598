// The evidence that Runfeed could take runs: a core committed to PostgreSQL. Each row of `uptime_spans` is an unbroken series of
// such commits, by any cores. Workers and Redis have no part in it, since no run is lost without them.
import { Injectable } from '@nestjs/common';
import { Database, deleteSome, type Queryable } from '#postgres';
import { LIMITS } from '#protocol';
import { Sweeps } from '#runtime';

const BEAT_MS = 1000;
/** A longer silence of all cores is an outage. */
export const MAX_SILENCE_MS = 2500;

async function beat(db: Queryable): Promise<void> {
  await db.query(`with extended as (
      update runfeed.uptime_spans set until = greatest(until, now())
      where since = (select max(since) from runfeed.uptime_spans) and until > now() - interval '${MAX_SILENCE_MS} ms' returning 1
    ) insert into runfeed.uptime_spans select now(), now() where not exists (select from extended) on conflict do nothing`);
}

export function expireUptime(db: Queryable, limit: number): Promise<number> {
  return deleteSome(db, 'uptime_spans', `until < now() - interval '${2 * LIMITS.alertWindowSeconds} s' limit $1`, [
    limit,
  ]);
}

@Injectable()
export class Heartbeat {
  constructor(database: Database, sweeps: Sweeps) {
    sweeps.add('Recording uptime', () => beat(database.main).then(() => BEAT_MS));
  }
}
