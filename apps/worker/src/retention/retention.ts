import { Inject, Injectable } from '@nestjs/common';
import type { Queue } from 'bullmq';
import { LIMITS } from '#protocol';
import { counter, SETTINGS, type Settings } from '#runtime';
import { Database, expireClaims, expireEvents, expireRuns } from '#store';
import type { QueueDefinition } from '../queues/job-queues.js';

const expired = counter('expired_total', 'Rows that retention has deleted.', 'kind');

const SCHEDULER = 'sweep';
const MAX_INTERVAL_MS = 60_000;

/** Rows per transaction. It must exceed the largest span of the ledger, which goes as a whole. */
const STEP = 5000;

/** Deletes old events, runs and idempotency claims, in short transactions. */
@Injectable()
export class Retention implements QueueDefinition {
  readonly name = 'retention';
  readonly concurrency = 1;

  constructor(
    private readonly database: Database,
    @Inject(SETTINGS) private readonly settings: Settings,
  ) {}

  readonly process = async (): Promise<void> => {
    const { main } = this.database;
    const steps = {
      events: () => expireEvents(main, this.settings.RUNFEED_EVENT_RETENTION_SECONDS, STEP),
      runs: () => expireRuns(main, this.settings.RUNFEED_RUN_RETENTION_SECONDS, STEP),
      claims: () => expireClaims(main, LIMITS.idempotencySeconds, STEP),
    };
    for (const [kind, step] of Object.entries(steps)) {
      // A step that was not half full has reached rows that are only just due. They can wait for the next sweep.
      for (let count = STEP; count > STEP / 2;) expired.inc({ kind }, (count = await step()));
    }
  };

  async restore(queue: Queue): Promise<void> {
    const { RUNFEED_EVENT_RETENTION_SECONDS: events, RUNFEED_RUN_RETENTION_SECONDS: runs } = this.settings;
    const every = Math.floor(Math.min((Math.min(events, runs) * 1000) / 3, MAX_INTERVAL_MS));
    const [scheduler, jobs] = await Promise.all([
      queue.getJobScheduler(SCHEDULER),
      queue.getJobCountByTypes('delayed', 'waiting', 'active'),
    ]);
    if (scheduler?.every !== every || jobs === 0) await queue.upsertJobScheduler(SCHEDULER, { every });
  }
}
