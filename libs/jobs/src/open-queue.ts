import { setMaxListeners } from 'node:events';
import { Queue, Worker, type Job } from 'bullmq';
import { FORMAT } from '#postgres';
import type { RedisClient } from '#redis';
import { jobFailures, logger } from '#runtime';

const CHECK_EVERY_MS = 2000;
const CHECKS_UNTIL_STUCK = 3;

export interface QueueDefinition {
  name: string;
  concurrency: number;
  /** `closing` tells a job that has not begun its work to give up. */
  process: (job: Job<unknown>, closing: AbortSignal) => Promise<unknown>;
}

/** A BullMQ queue, and this process's worker on it. */
export class OpenQueue {
  private readonly options: { connection: RedisClient; prefix: string; skipVersionCheck: true };
  readonly queue: Queue;
  private readonly closing = new AbortController();
  private worker: Worker;
  private checkedAt = performance.now();
  private jobsInHand = 0;
  /** How many checks in a row found a job due while the worker was idle. */
  private idleChecks = 0;

  constructor(
    private readonly definition: QueueDefinition,
    connection: RedisClient,
    epoch: string,
    queueConnection = connection,
  ) {
    setMaxListeners(0, this.closing.signal);
    // The braces keep a queue's keys in one slot of a cluster. Workers of another format never see these queues.
    const prefix = `{runfeed:${epoch}:jobs:${FORMAT}}`;
    // BullMQ's version check needs INFO, which an ACL may forbid, and once it has failed every later command fails too.
    this.options = { connection, prefix, skipVersionCheck: true };
    this.queue = new Queue(definition.name, {
      ...this.options,
      connection: queueConnection,
      defaultJobOptions: { removeOnComplete: true, removeOnFail: true },
      streams: { events: { maxLen: 100 } },
    });
    this.queue.on('error', this.onError);
    this.worker = this.startWorker();
  }

  async keepUp(): Promise<void> {
    if (performance.now() - this.checkedAt < CHECK_EVERY_MS) return;
    this.checkedAt = performance.now();
    await this.replaceIfStuck();
  }

  async close(): Promise<void> {
    this.closing.abort();
    await Promise.all([this.worker.close(), this.queue.close()]);
  }

  /** These errors repeat at every retry during an outage, which the connection has already logged once. */
  private readonly onError = (error: Error): void =>
    logger.debug({ err: error, queue: this.definition.name }, 'A queue lost Redis');

  private startWorker(): Worker {
    const { name, process, concurrency } = this.definition;
    const processCounted = async (job: Job<unknown>): Promise<void> => {
      this.idleChecks = 0;
      this.jobsInHand++;
      await process(job, this.closing.signal).finally(() => this.jobsInHand--);
    };
    const worker = new Worker(name, processCounted, {
      ...this.options,
      concurrency,
      lockDuration: 5000,
      stalledInterval: 2000,
    });
    worker.on('failed', (_job, error) => {
      jobFailures.inc({ queue: name });
      logger.warn({ err: error, queue: name }, 'A job failed');
    });
    return worker.on('error', this.onError);
  }

  /** A worker that reconnects while a cluster is down can wait for ever for a connection that it already has. */
  private async replaceIfStuck(): Promise<void> {
    const overlooked = this.jobsInHand === 0 && (await this.hasDueJob());
    this.idleChecks = overlooked ? this.idleChecks + 1 : 0;
    if (this.idleChecks < CHECKS_UNTIL_STUCK) return;
    logger.warn({ queue: this.definition.name }, 'A worker takes no jobs, so it is replaced');
    this.idleChecks = 0;
    this.worker.close(true).catch(this.onError);
    this.worker = this.startWorker();
  }

  private async hasDueJob(): Promise<boolean> {
    const [waiting, [next]] = await Promise.all([this.queue.getWaitingCount(), this.queue.getDelayed(0, 0)]);
    return waiting > 0 || (next !== undefined && next.timestamp + next.delay < Date.now());
  }
}
