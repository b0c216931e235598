import { Global, Module, type OnApplicationShutdown } from '@nestjs/common';
import { Problem } from '#protocol';
import { FairLimiter, SETTINGS, type Settings } from '#runtime';
import { DatabaseUnavailable, retryAtStartup, timedOut } from './errors.js';
import { requireCurrentSchema } from './pending.js';
import { Pool } from './pool.js';
import type { Queryable, Statement } from './queryable.js';
import { Replica } from './replica.js';
import { loadEntities } from './repositories.js';

/** One for the group commit that all workspaces share, and the rest for statements that wait for a lock. */
export const COMMIT_CONNECTIONS = 5;

const MAIN_CONNECTIONS = 8;
/** The part of `main` that requests may use. The rest is for the process's own loops and batches. */
const TENANT_CONNECTIONS = 4;

const READ_TIMEOUT_MS = 10_000;

export const TOO_BROAD =
  'This would read too many runs. Shorten the time from since to until, add a narrower filter, or group by fewer fields.';

/** This exceeds any page of events or snapshot. It bounds the lists that have no byte budget of their own. */
const MAX_READ_BYTES = 32 * 1024 * 1024;

/**
 * The server must stop a long read itself, because it would keep running after the connection is dropped. With parallel
 * workers, one read would take several processors. Each read has an index, which a wrong estimate must not talk it out of.
 */
export const LIMIT_READ = {
  sql: `select set_config('transaction_read_only', 'on', true), set_config('jit', 'off', true),
    set_config('enable_seqscan', 'off', true), set_config('work_mem', '16MB', true),
    set_config('max_parallel_workers_per_gather', '0', true), set_config('statement_timeout', '${READ_TIMEOUT_MS}', true)`,
};

/**
 * Each kind of work has connections of its own, so a pile of deep reads delays neither commits nor revocations. Whatever
 * a tenant can ask for at will goes through a `FairLimiter`, so that no tenant holds all the connections of a pool.
 */
export class Database implements OnApplicationShutdown {
  /** For key checks and polls, which are tiny and never wait for a lock. */
  readonly control: Pool;
  /** A core's commits, and nothing else. */
  readonly commits: Pool;
  /** For a process's own loops and batches, which each run one statement at a time. */
  readonly main: Pool;
  private readonly reads: Pool;
  private readonly replica?: Replica;
  private readonly readers: FairLimiter;
  private readonly tenants = new FairLimiter({ of: 'requests', capacity: TENANT_CONNECTIONS, maxWaiting: 5000 });

  constructor({
    DATABASE_URL: url,
    RUNFEED_READ_DATABASE_URL: replicaUrl,
    RUNFEED_DATABASE_READERS: readers,
  }: Settings) {
    this.control = new Pool(url, 2, 3000, 'service');
    this.commits = new Pool(url, COMMIT_CONNECTIONS, 15_000, 'service');
    this.main = new Pool(url, MAIN_CONNECTIONS, 15_000, 'service');
    this.reads = new Pool(url, readers, READ_TIMEOUT_MS + 2000, 'service');
    if (replicaUrl) this.replica = new Replica(replicaUrl, this.control, readers, READ_TIMEOUT_MS + 2000);
    this.readers = new FairLimiter({ of: 'reads', capacity: readers, maxWaiting: 200, pauses: true });
  }

  /** For the short statements that a workspace's requests cause. */
  for(workspaceId: string): Queryable {
    return {
      query: (sql, values, options) => this.tenants.run(workspaceId, () => this.main.query(sql, values, options)),
    };
  }

  /**
   * For reads whose cost a client chooses: pages, history and replays. `null` is the feed of all workspaces. Once `signal`
   * aborts, a read that waits is dropped, and one that runs is cancelled.
   */
  readerFor(workspaceId: string | null, signal?: AbortSignal, pool = this.reads): Queryable {
    return {
      query: (sql, values, { first = [] } = {}) => {
        const options = { first: [LIMIT_READ, first].flat(), signal, maxBytes: MAX_READ_BYTES };
        return this.readers.run(workspaceId ?? '', () => pool.query(sql, values, options), { signal });
      },
    };
  }

  /** Runs reads in one round trip, and gives the rows of each. `tenant` is whose share of the readers that takes. */
  readEach(tenant: string, statements: Statement[]): Promise<object[][]> {
    const read = () => this.reads.queryEach([LIMIT_READ, ...statements], { maxBytes: MAX_READ_BYTES });
    return this.readers.run(tenant, read).then((results) => results.slice(1));
  }

  /**
   * For history and statistics, which come from the replica if there is one, unless they must be `current`. The primary
   * is asked if the replica fails, or gives `undefined`, as it does for a workspace that it does not have yet. With `via`, that
   * runs the statements.
   */
  async readHistory<T>(
    workspaceId: string | null,
    { signal, current, via }: { signal?: AbortSignal; current?: boolean; via?: Queryable },
    read: (db: Queryable) => Promise<T | undefined>,
  ): Promise<T | undefined> {
    const replica = current || via ? undefined : this.replica;
    const readFrom = (pool: Pool): Promise<T | undefined> =>
      read(via ?? this.readerFor(workspaceId, signal, pool)).catch((error: unknown) => {
        throw timedOut(error) ? new Problem('too_broad', TOO_BROAD) : error;
      });
    const passOver = (error: unknown): undefined => {
      const isFaultOfReplica = error instanceof DatabaseUnavailable || !(error instanceof Problem || signal?.aborted);
      if (!isFaultOfReplica) throw error;
      replica?.failed(error);
    };
    return (replica?.isCurrent ? await readFrom(replica.reads).catch(passOver) : undefined) ?? readFrom(this.reads);
  }

  /** Waits for a server that is unavailable, but refuses a schema that this release cannot use. */
  static async connect(settings: Settings): Promise<Database> {
    const probe = new Pool(settings.DATABASE_URL, 1, 3000);
    await retryAtStartup('Connecting to PostgreSQL', () => requireCurrentSchema(probe)).finally(() => probe.end());
    await loadEntities();
    return new Database(settings);
  }

  async onApplicationShutdown(): Promise<void> {
    await this.replica?.end();
    const pools = [this.control, this.commits, this.main, this.reads];
    await Promise.all(pools.map((pool) => pool.end()));
  }
}

@Global()
@Module({
  providers: [
    { provide: Database, inject: [SETTINGS], useFactory: (settings: Settings) => Database.connect(settings) },
  ],
  exports: [Database],
})
export class PostgresModule {}
