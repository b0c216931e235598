import { Module, type OnModuleInit } from '@nestjs/common';
import type { ServiceRole } from '#runtime';
import { Database, reportOutboxAge, StoreModule } from '#store';
import { runTextsProvider } from '#streams';
import { DroppedRuns } from './erasure/dropped-runs.js';
import { Erasure } from './erasure/erasure.js';
import { StreamCutter } from './erasure/stream-cutter.js';
import { StoredJobs } from './jobs/stored-jobs.js';
import { JobQueues } from './queues/job-queues.js';
import { Retention } from './retention/retention.js';
import { Sealer } from './seals/sealer.js';
import { Abandoner } from './timeouts/abandoner.js';

@Module({
  imports: [StoreModule],
  providers: [JobQueues, Retention, Erasure, StreamCutter, DroppedRuns, runTextsProvider, Sealer, Abandoner],
})
class WorkerModule implements OnModuleInit {
  constructor(
    private readonly queues: JobQueues,
    private readonly retention: Retention,
    private readonly erasure: Erasure,
    private readonly sealer: Sealer,
    private readonly database: Database,
  ) {}

  onModuleInit(): void {
    const { database, erasure, sealer } = this;
    reportOutboxAge(database.control);
    this.queues.start([
      this.retention,
      new StoredJobs('jobs', 2, database, {
        erase_subject: (job) => erasure.eraseSubject(job),
        purge_workspace: (job) => erasure.purgeWorkspace(job),
      }),
      // A queue apart, so that no seal waits for a long erasure.
      new StoredJobs('seals', 3, database, { seal_run: (job) => sealer.seal(job.id) }),
    ]);
  }
}

export const worker: ServiceRole = { name: 'worker', module: WorkerModule };
