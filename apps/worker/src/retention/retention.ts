import { Inject, Injectable } from '@nestjs/common';
import type { Queue } from 'bullmq';
import { LIMITS } from '#protocol';
import { counter, SETTINGS, type Settings } from '#runtime';
import { Database, expireClaims, expireEvents, expireRuns, expireWorkspaceEvents } from '#store';
import {
  expireMcpSubscriptions,
  expireTokens,
  forgetDeadGateways,
  readOwnRetentions,
  readShortestRetention,
} from '#store';
import { DroppedRuns } from '../erasure/dropped-runs.js';
import { StreamCutter } from '../erasure/stream-cutter.js';
import type { QueueDefinition } from '../queues/open-queue.js';

const expired = counter('expired_total', 'Rows that retention has deleted.', 'kind');

const SCHEDULER = 'sweep';
const MAX_INTERVAL_MS = 60_000;

/** Rows per transaction. It must exceed the largest span of the ledger, which goes as a whole. */
const STEP = 5000;

/** A step that was not half full has reached rows that are only just due. They can wait for the next sweep. */
async function repeat(kind: string, step: () => Promise<number>): Promise<void> {
  for (let count = STEP; count > STEP / 2;) expired.inc({ kind }, (count = await step()));
}

/** Deletes old events, runs and idempotency claims, in short transactions. */
@Injectable()
export class Retention implements QueueDefinition {
  readonly name = 'retention';
  readonly concurrency = 1;

  constructor(
    private readonly database: Database,
    private readonly cutter: StreamCutter,
    private readonly droppedRuns: DroppedRuns,
    @Inject(SETTINGS) private readonly settings: Settings,
  ) {}

  readonly process = async (): Promise<void> => {
    const { main } = this.database;
    const { RUNFEED_EVENT_RETENTION_SECONDS: events, RUNFEED_RUN_RETENTION_SECONDS: runs } = this.settings;
    await repeat('events', () => expireEvents(main, events, STEP));
    await repeat('runs', () => expireRuns(main, runs, STEP));
    await repeat('claims', () => expireClaims(main, LIMITS.idempotencySeconds, STEP));
    await repeat('tokens', () => expireTokens(main, STEP));
    await repeat('mcp_subscriptions', () => expireMcpSubscriptions(main, STEP));
    await forgetDeadGateways(main);
    for (const { workspaceId, eventSeconds, runSeconds } of await readOwnRetentions(main)) {
      await this.expireEventsOf(workspaceId, eventSeconds ?? events);
      if (runSeconds !== null) await repeat('runs', () => expireRuns(main, runSeconds, STEP, workspaceId));
    }
    await this.droppedRuns.purge(null);
  };

  async restore(queue: Queue): Promise<void> {
    const { RUNFEED_EVENT_RETENTION_SECONDS: events, RUNFEED_RUN_RETENTION_SECONDS: runs } = this.settings;
    const shortest = Math.min(events, runs, (await readShortestRetention(this.database.main)) ?? Infinity);
    const every = Math.floor(Math.min((shortest * 1000) / 3, MAX_INTERVAL_MS));
    const [scheduler, jobs] = await Promise.all([
      queue.getJobScheduler(SCHEDULER),
      queue.getJobCountByTypes('delayed', 'waiting', 'active'),
    ]);
    if (scheduler?.every !== every || jobs === 0) await queue.upsertJobScheduler(SCHEDULER, { every });
  }

  private async expireEventsOf(workspaceId: string, seconds: number): Promise<void> {
    for (let floor = 0, moved = STEP; moved > STEP / 2;) {
      const raised = await expireWorkspaceEvents(this.database.main, workspaceId, seconds, STEP);
      if (raised === null) return;
      await this.cutter.cut(workspaceId, raised);
      [moved, floor] = [raised - floor, raised];
    }
  }
}
