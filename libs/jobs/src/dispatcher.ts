import { setTimeout as sleep } from 'node:timers/promises';
import { Inject, Injectable, type BeforeApplicationShutdown, type OnApplicationBootstrap } from '@nestjs/common';
import { readEpoch } from '#log';
import { Database, lease } from '#postgres';
import { connectRedis, failFast, type RedisClient } from '#redis';
import { Loop, PollInterval, SETTINGS, type Settings } from '#runtime';
import type { OpenQueue, QueueDefinition } from './open-queue.js';

const TICK_MS = 250;
const IDLE_MS = 1000;
const EPOCH_MS = 2000;
const COMMAND_TIMEOUT_MS = 5000;
const CLOSE_MS = 3000;

/**
 * The assignment that marks a row as dispatched. It soon is due again, so a job that vanished from Redis is dispatched
 * again. If the job is still there, BullMQ ignores the repeated id.
 */
export const DISPATCHED = lease.dueIn(3);

export interface DueJob {
  queue: string;
  name: string;
  id: string;
  data: object;
}

/** A table whose due rows are jobs. */
interface JobSource {
  /** Names the loop in log lines and metrics. */
  name: string;
  queues: QueueDefinition[];
  /** Marks the rows that are due as `DISPATCHED`, and gives them. With `hasMore` it is called again at once. */
  takeDue: () => Promise<{ jobs: DueJob[]; hasMore?: boolean }>;
}

/** Moves due rows into the BullMQ queues of the database's epoch. The row stays, so a wiped Redis only delays a job. */
@Injectable()
export class Dispatcher implements OnApplicationBootstrap, BeforeApplicationShutdown {
  private readonly loops = [new Loop('Keeping up the job queues', () => this.keepUp())];
  private readonly sources: JobSource[] = [];
  private readonly open = new Map<string, OpenQueue>();
  private readonly redis: RedisClient;
  private readonly dispatch: RedisClient;
  private epoch?: string;

  constructor(
    private readonly database: Database,
    @Inject(SETTINGS) settings: Settings,
  ) {
    // BullMQ's workers wait out an outage, and require a connection that retries for ever too.
    this.redis = connectRedis(settings.REDIS_URL, 'jobs', { maxRetriesPerRequest: null, socketTimeout: 15_000 });
    this.dispatch = connectRedis(settings.REDIS_URL, 'dispatching jobs', failFast(COMMAND_TIMEOUT_MS));
  }

  /** Call it in a constructor. Waking the loop that it returns dispatches without waiting for the next poll. */
  add(source: JobSource): Loop {
    const poll = new PollInterval(TICK_MS, IDLE_MS);
    const loop = new Loop(source.name, () => this.dispatchFrom(source, poll));
    this.sources.push(source);
    this.loops.push(loop);
    return loop;
  }

  onApplicationBootstrap(): void {
    for (const loop of this.loops) loop.start();
  }

  async beforeApplicationShutdown(): Promise<void> {
    const stopped = Promise.all(this.loops.map((loop) => loop.stop()));
    // The wait is bounded, because BullMQ's workers never finish closing while Redis is down.
    await Promise.race([stopped.then(() => this.closeQueues()), sleep(CLOSE_MS, null, { ref: false })]);
    this.redis.disconnect();
    this.dispatch.disconnect();
  }

  private async dispatchFrom(source: JobSource, poll: PollInterval): Promise<number> {
    if (this.epoch === undefined) return TICK_MS;
    const { jobs, hasMore } = await source.takeDue();
    for (const [queue, open] of this.open) {
      const own = jobs.filter((job) => job.queue === queue);
      if (own.length > 0)
        await open.queue.addBulk(own.map(({ name, data, id }) => ({ name, data, opts: { jobId: id } })));
    }
    return hasMore ? 0 : poll.after(jobs.length > 0);
  }

  private async keepUp(): Promise<number> {
    const epoch = await readEpoch(this.database.control);
    if (epoch !== this.epoch) {
      await this.closeQueues();
      // A queue that is opened while Redis is down would wait for its connection for ever.
      if (this.dispatch.status !== 'ready') return TICK_MS;
      // BullMQ is slow to load, so it is loaded here, and not by the roles that only add jobs.
      const queues = await import('./open-queue.js');
      for (const definition of this.sources.flatMap((source) => source.queues))
        this.open.set(definition.name, new queues.OpenQueue(definition, this.redis, epoch, this.dispatch));
      this.epoch = epoch;
    }
    // One queue's fault must not stop the others.
    const outcomes = await Promise.allSettled(Array.from(this.open.values(), (queue) => queue.keepUp()));
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
    return EPOCH_MS;
  }

  private async closeQueues(): Promise<void> {
    this.epoch = undefined;
    const queues = [...this.open.values()];
    this.open.clear();
    await Promise.all(queues.map((queue) => queue.close()));
  }
}
