import { setTimeout as sleep } from 'node:timers/promises';
import { Inject, Injectable, type BeforeApplicationShutdown } from '@nestjs/common';
import { Queue, Worker, type Job } from 'bullmq';
import { counter, log, Loop, SETTINGS, type Settings } from '#runtime';
import { Database, readEpoch } from '#store';
import { connectRedis, type RedisClient } from '#streams';

const failures = counter('job_failures_total', 'Jobs that ended in an error.', 'queue');

const TICK_MS = 250;
const RESTORE_EVERY_MS = 1000;
const CLOSE_MS = 3000;

export interface QueueDefinition {
  name: string;
  concurrency: number;
  process: (job: Job<unknown>) => Promise<unknown>;
  /** A second by default. */
  restoreEveryMs?: number;
  /** Called again and again to put back what Redis has lost, so it must change nothing if all is there. */
  restore: (queue: Queue) => Promise<void>;
}

interface OpenQueue {
  definition: QueueDefinition;
  queue: Queue;
  worker: Worker;
  restoreAt: number;
}

/** Runs the BullMQ queues of the database's current epoch. Redis holds nothing that `restore` cannot rebuild. */
@Injectable()
export class JobQueues implements BeforeApplicationShutdown {
  private readonly upkeep = new Loop('Keeping up the job queues', () => this.keepUp());
  private readonly redis: RedisClient;
  private definitions: QueueDefinition[] = [];
  private open: OpenQueue[] = [];
  private epoch?: string;

  constructor(
    private readonly database: Database,
    @Inject(SETTINGS) settings: Settings,
  ) {
    // BullMQ's workers wait out an outage, and insist on a connection that does too.
    this.redis = connectRedis(settings.REDIS_URL, 'jobs', { maxRetriesPerRequest: null, socketTimeout: 15_000 });
  }

  start(definitions: QueueDefinition[]): void {
    this.definitions = definitions;
    this.upkeep.start();
  }

  async beforeApplicationShutdown(): Promise<void> {
    // With Redis away, neither would ever return.
    await Promise.race([this.upkeep.stop().then(() => this.closeQueues()), sleep(CLOSE_MS, null, { ref: false })]);
    this.redis.disconnect();
  }

  private async keepUp(): Promise<number> {
    const epoch = await readEpoch(this.database.control);
    if (epoch !== this.epoch) {
      await this.closeQueues();
      this.open = this.definitions.map((definition) => this.openQueue(definition, epoch));
      this.epoch = epoch;
    }
    const now = performance.now();
    const due = this.open.filter(({ restoreAt }) => restoreAt <= now);
    for (const open of due) open.restoreAt = now + (open.definition.restoreEveryMs ?? RESTORE_EVERY_MS) - TICK_MS / 2;
    // One queue's fault must not stop the others.
    const outcomes = await Promise.allSettled(due.map(({ definition, queue }) => definition.restore(queue)));
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
    return TICK_MS;
  }

  private openQueue(definition: QueueDefinition, epoch: string): OpenQueue {
    const { name, process, concurrency } = definition;
    // The braces keep a queue's keys in one slot of a cluster.
    const options = { connection: this.redis, prefix: `{runfeed:${epoch}:jobs}` };
    const queue = new Queue(name, {
      ...options,
      defaultJobOptions: { removeOnComplete: true, removeOnFail: true },
      streams: { events: { maxLen: 100 } },
    });
    const worker = new Worker(name, process, { ...options, concurrency, lockDuration: 5000, stalledInterval: 2000 });
    worker.on('failed', (_job, error) => {
      failures.inc({ queue: name });
      log.warn({ err: error, queue: name }, 'A job failed');
    });
    // These repeat, at every retry, an outage that the connection has logged once.
    const onError = (error: Error): void => log.debug({ err: error, queue: name }, 'A queue lost Redis');
    queue.on('error', onError);
    worker.on('error', onError);
    return { definition, queue, worker, restoreAt: 0 };
  }

  private async closeQueues(): Promise<void> {
    await Promise.all(this.open.splice(0).flatMap(({ queue, worker }) => [worker.close(), queue.close()]));
  }
}
