import { queryOne, type Queryable } from '#postgres';
import { gauge } from '#runtime';

function measureAtScrape(db: Queryable, metric: ReturnType<typeof gauge>, time: () => string): void {
  const collect = (): Promise<void> =>
    queryOne<{ seconds: number }>(db, `select coalesce(extract(epoch from ${time()}), 0)::float8 as seconds`).then(
      ({ seconds }) => metric.set(seconds),
      () => metric.set(NaN),
    );
  Object.assign(metric, { collect });
}

const oldestWaiting = new Set(['(select created_at from runfeed.unstamped order by id limit 1)']);

/** Adds a feature's own queue of writes to the outbox's age. `oldest` is SQL for the time of its oldest write. */
export function includeInOutboxAge(oldest: string): void {
  oldestWaiting.add(oldest);
}

let isReporting = false;

/** The worker reports these too, since the outbox's age matters most when no relay is running. */
export function reportLogHealth(db: Queryable): void {
  if (isReporting) return;
  isReporting = true;
  measureAtScrape(
    db,
    gauge('outbox_age_seconds', 'The age of the oldest commit or staged row that no relay has stamped.'),
    () => `now() - least(${[...oldestWaiting].join()})`,
  );
  measureAtScrape(
    db,
    gauge('log_recovered_timestamp_seconds', 'When the logs last jumped because commits may have been lost, or 0.'),
    () => '(select recovered_at from runfeed.deployment)',
  );
}
