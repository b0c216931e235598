import { Inject, Injectable } from '@nestjs/common';
import { Database, TABLES, type Table } from '#postgres';
import { counter, jobFailures, logger, PollInterval, SETTINGS, Sweeps, type Settings } from '#runtime';
import { deleteDueEvents, expireEvents, markDueEvents, readDueEvents, readShortestRetention } from './expire.js';
import type { DueEvents, IsWanted } from './expire.js';
import { StreamCutter } from './stream-cutter.js';

const expired = counter('expired_total', 'Rows that retention has deleted.', 'kind');

/** How often to check whether a sweep is due. A change to a workspace's limits can make it due early. */
const MAX_INTERVAL_MS = 60_000;

/** Rows per transaction. */
const STEP = 5000;

/** One short transaction. It says whether there is more to do. */
type Step = () => Promise<boolean>;

/** A step that was less than half full has caught up. The rows that are only just due can wait for the next sweep. */
function counted(kind: string | undefined, expire: () => Promise<number>): Step {
  return async () => {
    const count = await expire();
    if (kind) expired.inc({ kind }, count);
    return count > STEP / 2;
  };
}

function reportFailure(error: unknown): false {
  jobFailures.inc({ queue: 'retention' });
  logger.warn({ err: error, queue: 'retention' }, 'A job failed');
  return false;
}

/** Copies events that somebody still needs, before retention deletes them. */
export interface EventKeeper {
  isWanted: IsWanted;
  /** Does a bounded amount of work. The events are deleted once it says `done`, and after `later` wait for the next sweep. */
  keep: (workspaceId: string, through: number) => Promise<'done' | 'more' | 'later'>;
}

/** Removes a bounded amount of deleted runs' data, and says whether there was any. `null` means all workspaces. */
type Cleanup = (workspaceId: string | null) => Promise<boolean>;

/** The sweep that deletes old events, and whatever the features' tables declare with `expire`. */
@Injectable()
export class Retention {
  /** How soon a retention that was shortened is noticed. */
  private readonly poll = new PollInterval(1000, 5000);
  private readonly cleanups: Cleanup[] = [];
  private readonly expiries: Step[] = [];
  private keeper?: EventKeeper;
  private steps = new Set<Step>();
  private roundStartedAt = -Infinity;

  constructor(
    private readonly database: Database,
    private readonly cutter: StreamCutter,
    @Inject(SETTINGS) private readonly settings: Settings,
    @Inject(TABLES) private readonly tables: Table[],
    sweeps: Sweeps,
  ) {
    sweeps.add('Retention', () => this.sweep());
  }

  /** `expire` deletes up to `limit` things that are due, and returns their number. The metrics count them as `kind`. */
  addExpiry(kind: string, expire: (limit: number) => Promise<number>): void {
    this.expiries.push(counted(kind, () => expire(STEP)));
  }

  addCleanup(cleanup: Cleanup): void {
    this.cleanups.push(cleanup);
  }

  setKeeper(keeper: EventKeeper): void {
    this.keeper = keeper;
  }

  /** After an erasure or a purge, removes what is left outside the tables, up to a seq. */
  async forget(workspaceId: string, through: number): Promise<void> {
    for (const cleanup of this.cleanups) while (await cleanup(workspaceId));
    await this.cutter.cut(workspaceId, through);
  }

  /** Each pass runs every step once and drops a step that fails, so no backlog or fault holds up the other steps. */
  private async sweep(): Promise<number> {
    const { RUNFEED_EVENT_RETENTION_SECONDS: events, RUNFEED_RUN_RETENTION_SECONDS: runs } = this.settings;
    const shortest = Math.min(events, runs, (await readShortestRetention(this.database.main)) ?? Infinity);
    const everyMs = Math.min((shortest * 1000) / 3, MAX_INTERVAL_MS);
    if (performance.now() - this.roundStartedAt >= everyMs) {
      this.steps = this.listSteps();
      this.roundStartedAt = performance.now();
    }
    const checkMs = this.poll.after(everyMs < MAX_INTERVAL_MS);
    // Any other step may mark events as due, so `deleteDue` moves to the end of each pass.
    if (this.steps.size > 0) {
      this.steps.delete(this.deleteDue);
      this.steps.add(this.deleteDue);
    }
    for (const step of this.steps) {
      if (!(await step().catch(reportFailure))) this.steps.delete(step);
    }
    return this.steps.size > 0 ? 0 : Math.min(checkMs, this.roundStartedAt + everyMs - performance.now());
  }

  private listSteps(): Set<Step> {
    const { main } = this.database;
    const { RUNFEED_EVENT_RETENTION_SECONDS: events } = this.settings;
    return new Set([
      counted('events', () => expireEvents(main, events, STEP, this.keeper?.isWanted)),
      counted(undefined, () => markDueEvents(main, events, STEP)),
      ...this.expiries,
      ...this.tables.flatMap(({ expire, expiredAs }) => (expire ? counted(expiredAs, () => expire(main, STEP)) : [])),
      ...this.cleanups.map((cleanup) => () => cleanup(null)),
    ]);
  }

  /** A workspace that fails is reported, and the others go on. */
  private readonly deleteDue: Step = async () => {
    let hasMore = false;
    for (const due of await readDueEvents(this.database.main, STEP)) {
      if (await this.keepAndDelete(due).catch(reportFailure)) hasMore = true;
    }
    return hasMore;
  };

  private async keepAndDelete(due: DueEvents): Promise<boolean> {
    const outcome = (await this.keeper?.keep(due.workspaceId, due.through)) ?? 'done';
    if (outcome !== 'done') return outcome === 'more';
    await deleteDueEvents(this.database.main, due);
    this.cutter.wake();
    return due.hasMore;
  }
}
