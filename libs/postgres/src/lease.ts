// The one lease, for jobs, deliveries, scans, consumers and alerts. Each of their tables has the same four columns:
//
//   due_at        When the row may next be taken.
//   lease_token   The fence. Taking and releasing replace it, so a write under an older token changes nothing. It is
//                 random, so it does not come round again after PostgreSQL has lost commits.
//   leased_at     When the row was last taken. Serving the rows in this order is fair.
//   leased_until  When the lease runs out, or null once it is released.
//
// These are parts of statements, because each owner chooses its rows, and stores its results, in the same statement. Their
// arguments are SQL too. A lease that has run out can still be renewed or released, until someone else takes the row.
import { Problem } from '#protocol';

type Seconds = string | number;

const after = (seconds: Seconds): string => `now() + make_interval(secs => ${seconds})`;
const dueIn = (seconds: Seconds): string => `due_at = ${after(seconds)}`;
const renew = (seconds: Seconds): string => `leased_until = ${after(seconds)}, ${dueIn(seconds)}`;
const NEW_TOKEN = 'lease_token = gen_random_uuid()';

export const lease = {
  /** The condition that the row may be taken. */
  isDue: 'due_at <= now()',
  /** The condition that someone has a lease that has not run out. */
  isOpen: 'coalesce(leased_until > now(), false)',
  /** The condition that nobody has taken or released the row since this token was read. */
  isHeld: (token: string): string => `lease_token = ${token}`,

  /** The assignments that begin a lease. The statement returns `lease_token`. */
  take: (seconds: Seconds): string => `${NEW_TOKEN}, leased_at = now(), ${renew(seconds)}`,
  /** The assignments that move a lease's end, and keep its token. */
  renew,
  /** The assignments that end any lease. The row is due again after a rest. */
  release: (restSeconds: Seconds = 0): string => `${NEW_TOKEN}, leased_until = null, ${dueIn(restSeconds)}`,
  /** What `release()` assigns, for a repository's `update`. */
  released: { lease_token: () => 'gen_random_uuid()', leased_until: null, due_at: () => 'now()' },
  /** The assignment that moves the row's next due time, and leaves any lease as it is. */
  dueIn,
};

/** Renews a lease while `work` runs. `tryRenew` says whether it is still held, and `lost` aborts once it is not. */
export async function whileRenewing<T>(
  seconds: number,
  tryRenew: () => Promise<boolean>,
  work: (lost: AbortSignal) => Promise<T>,
): Promise<T> {
  const lost = new AbortController();
  const check = async (): Promise<void> => {
    if (!(await tryRenew())) lost.abort(new Problem('unavailable', 'Another worker has taken this job over.'));
  };
  // After an outage, the next renewal finds out whether the lease has lasted.
  const renewals = setInterval(() => void check().catch(() => {}), (seconds * 1000) / 4);
  return work(lost.signal).finally(() => clearInterval(renewals));
}
