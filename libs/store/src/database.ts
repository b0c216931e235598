import { Module, type OnApplicationShutdown } from '@nestjs/common';
import type { DataSource, EntityManager } from 'typeorm';
import { FairLimiter, SETTINGS, StartupError, type Settings } from '#runtime';
import { createDataSource } from './connection.js';
import { rethrowSorted } from './errors.js';
import { pendingMigrations } from './migrate.js';
import { outlastOutage } from './outlast-outage.js';
import { Pool, ReadPool, type Queryable } from './pool.js';

const MAX_WAITING_READS = 200;

/** Each kind of work has connections of its own, so a pile of deep reads delays neither commits nor revocations. */
export class Database implements OnApplicationShutdown {
  /** Key checks and polls: tiny, and never waiting for a lock. */
  readonly control: Pool;
  /** Commits, and reads of the log's live end. */
  readonly main: Pool;
  private readonly reads: ReadPool;
  private readonly readers: FairLimiter;
  private readonly dataSource: DataSource;

  constructor({ DATABASE_URL: url, RUNFEED_DATABASE_READERS: readers }: Settings) {
    this.control = new Pool(url, 2, 3000);
    this.main = new Pool(url, 8, 15_000);
    this.reads = new ReadPool(url, readers);
    this.readers = new FairLimiter(readers, MAX_WAITING_READS);
    this.dataSource = createDataSource(url, { max: 2, query_timeout: 10_000 });
  }

  /** For pages, history and replays. Workspaces take turns; `null` is the feed of all of them. */
  readerFor(workspaceId: string | null): Queryable {
    return { query: (sql, values) => this.readers.run(workspaceId ?? '', () => this.reads.query(sql, values)) };
  }

  withEntities<T>(work: (manager: EntityManager) => Promise<T>): Promise<T> {
    return work(this.dataSource.manager).catch(rethrowSorted);
  }

  /** Waits for a server that is away, but refuses a schema that is behind this release. */
  async connect(): Promise<this> {
    await outlastOutage('Connecting to PostgreSQL', async () => {
      const pending = await pendingMigrations(this.control);
      if (pending.length > 0) throw new StartupError('The database schema is not up to date. Run "runfeed migrate".');
      await this.dataSource.initialize().catch(rethrowSorted);
    });
    return this;
  }

  async onApplicationShutdown(): Promise<void> {
    await Promise.all([this.control.end(), this.main.end(), this.reads.end(), this.dataSource.destroy()]);
  }
}

@Module({
  providers: [
    { provide: Database, inject: [SETTINGS], useFactory: (settings: Settings) => new Database(settings).connect() },
  ],
  exports: [Database],
})
export class StoreModule {}
