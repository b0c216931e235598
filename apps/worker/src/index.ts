import { Module, type OnModuleInit } from '@nestjs/common';
import type { ServiceRole } from '#runtime';
import { Database, reportOutboxAge, StoreModule } from '#store';
import { Erasure } from './erasure/erasure.js';
import { StreamCutter } from './erasure/stream-cutter.js';
import { StoredJobs } from './jobs/stored-jobs.js';
import { JobQueues } from './queues/job-queues.js';
import { Retention } from './retention/retention.js';

@Module({ imports: [StoreModule], providers: [JobQueues, Retention, StoredJobs, Erasure, StreamCutter] })
class WorkerModule implements OnModuleInit {
  constructor(
    private readonly queues: JobQueues,
    private readonly retention: Retention,
    private readonly storedJobs: StoredJobs,
    private readonly database: Database,
  ) {}

  onModuleInit(): void {
    reportOutboxAge(this.database.control);
    this.queues.start([this.retention, this.storedJobs]);
  }
}

export const worker: ServiceRole = { name: 'worker', module: WorkerModule };
