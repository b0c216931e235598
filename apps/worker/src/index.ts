import { Module, type OnModuleInit } from '@nestjs/common';
import type { ServiceRole } from '#runtime';
import { StoreModule } from '#store';
import { JobQueues } from './queues/job-queues.js';
import { Retention } from './retention/retention.js';

@Module({ imports: [StoreModule], providers: [JobQueues, Retention] })
class WorkerModule implements OnModuleInit {
  constructor(
    private readonly queues: JobQueues,
    private readonly retention: Retention,
  ) {}

  onModuleInit(): void {
    this.queues.start([this.retention]);
  }
}

export const worker: ServiceRole = { name: 'worker', module: WorkerModule };
