import { gauge, Loop, OutageLog } from '#runtime';
import { Pool } from './pool.js';
import { queryOne, type Queryable } from './queryable.js';

const CHECK_MS = 1000;

/** The replica is used while it has all that the primary had this long ago. */
const MAX_LAG_MS = 5000;

/** How far a database has come. Runfeed's own counters tell that on services that hide the WAL too. */
interface Mark {
  epoch: string;
  position: number;
  /** The newest commit that no relay has stamped yet. */
  unstamped: number;
}

const MARK = `select epoch, position, coalesce((select max(id) from runfeed.unstamped), 0) as unstamped
  from runfeed.log_position`;

const hasReached = (replica: Mark, { epoch, position, unstamped }: Mark): boolean =>
  replica.epoch === epoch &&
  (replica.position > position || (replica.position === position && replica.unstamped >= unstamped));

/** A streaming replica, and whether it is fit to be read. */
export class Replica {
  readonly reads: Pool;
  private readonly control: Pool;
  private readonly watcher = new Loop('Watching the replica', () => this.check());
  private readonly outage = new OutageLog('Reading from the replica');
  /** What the primary had at each recent check, oldest first. */
  private marks: (Mark & { at: number })[] = [];
  /** The latest time of which the replica is known to have everything. */
  private currentAt = -Infinity;

  constructor(
    url: string,
    private readonly primary: Queryable,
    readers: number,
    timeoutMs: number,
  ) {
    this.reads = new Pool(url, readers, timeoutMs, 'replica');
    this.control = new Pool(url, 1, CHECK_MS, 'replica');
    const inUse = gauge('replica_in_use', '1 while history is read from the replica, and 0 while that is passed over.');
    Object.assign(inUse, { collect: () => inUse.set(Number(this.isCurrent)) });
    this.watcher.start();
  }

  get isCurrent(): boolean {
    return performance.now() - this.currentAt <= MAX_LAG_MS;
  }

  /** The replica is passed over until the next check finds it well. */
  failed(error: unknown): void {
    this.currentAt = -Infinity;
    this.outage.failed(error);
  }

  async end(): Promise<void> {
    await this.watcher.stop();
    await Promise.all([this.reads.end(), this.control.end()]);
  }

  private async check(): Promise<number> {
    const at = performance.now();
    const mark = await queryOne<Mark>(this.primary, MARK);
    // A replica of an earlier epoch may hold commits that the primary has lost.
    const recent = this.marks.filter((each) => each.epoch === mark.epoch && at - each.at <= MAX_LAG_MS);
    this.marks = [...recent, { ...mark, at }];
    try {
      const replica = await queryOne<Mark>(this.control, MARK);
      const reached = this.marks.findLast((each) => hasReached(replica, each));
      if (!reached)
        throw new Error(replica.epoch === mark.epoch ? 'It is far behind.' : 'It is a copy of another database.');
      this.currentAt = reached.at;
      this.outage.worked();
    } catch (error) {
      this.failed(error);
    }
    return CHECK_MS;
  }
}
