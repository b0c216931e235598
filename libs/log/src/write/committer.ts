// Step 2 of an event's path: the commit.
//
// Job: it applies the workspace's rate and the idempotency keys, and commits requests in groups.
// Invariant: a request is answered only after PostgreSQL has committed all of it. It is sent again only if PostgreSQL
// itself rolled it back.
// Trade-off: a write waits for the commit in flight, and under load up to 20 ms for others to join it. In return one
// flush of the WAL, and one pass of each later step, serves them all.
// Next: append.sql.
import { Inject, Injectable, type OnModuleInit } from '@nestjs/common';
import { Database, DatabaseUnavailable, sqlStateOf, wasRolledBack, type Queryable } from '#postgres';
import { Problem, runToEnd, workspaceNotFound, type Draft, type Writer } from '#protocol';
import { counter, FairLimiter, gauge, OutageLog, runInSlices, secondsHistogram, SETTINGS } from '#runtime';
import type { Settings } from '#runtime';
import { append, type Claim, type WriteRequest } from './append.js';
import { HeadLocks, MAX_WAIT_MS } from './audited.js';
import { readClaimed } from './claims.js';
import { CommitQueue, weightOf, type QueuedWrite, type SettledOutcome } from './group-commit.js';
import { Pacer, type Pace } from './pacer.js';
import { claimsOf, idempotencyConflict, planPart, planWrite, type Item } from './plan-write.js';
import { WriteRate } from './write-rate.js';

export interface WriteContext extends Writer {
  /** The `Idempotency-Key` of the whole request. */
  requestKey?: string;
  /** The caller has already spent the workspace's write rate on it. */
  prepaid?: boolean;
  /** The request is so small that its drafts are made at once, and not in slices. */
  isTiny?: boolean;
}

/** A workspace with more than this waiting uses a queue of its own, where it delays no other tenant. */
const MAX_SHARED_WEIGHT = 100;

/** The second group is sent and parsed while the first holds the lock, so a busy head is never idle. */
const OWN_GROUPS_IN_FLIGHT = 2;

const PACE: Pace = { ms: 20, enough: 30 };

const OUTCOME_UNKNOWN =
  'PostgreSQL did not confirm the write, which may or may not be committed. Send it again with the same idempotency key.';

/**
 * Every entry point writes events through this. The shared queue does not wait for locks: a workspace whose head, or any other row that
 * its writes need, is held elsewhere moves to a queue of its own until that is empty.
 */
@Injectable()
export class Committer implements OnModuleInit {
  private readonly commitSeconds = secondsHistogram('commit_seconds', 'The time of one group commit.');
  private readonly committedEvents = counter('committed_events_total', 'Events committed through this process.');
  private readonly queued = gauge(
    'queued_writes',
    'Events that wait for their commit; a large one counts once per 4 KiB.',
  );
  private readonly pacer = new Pacer(PACE);
  private readonly shared: CommitQueue = new CommitQueue(
    () => this.commitNext(this.shared, this.database.commits),
    1,
    undefined,
    this.pacer,
  );
  private readonly ownQueues = new Map<string, CommitQueue>();
  private readonly outage = new OutageLog('Committing');
  private readonly backlog: FairLimiter;

  constructor(
    private readonly database: Database,
    private readonly headLocks: HeadLocks,
    private readonly rate: WriteRate,
    @Inject(SETTINGS) settings: Settings,
  ) {
    this.backlog = new FairLimiter({ of: 'writes', capacity: settings.RUNFEED_MAX_QUEUED_EVENTS });
    Object.assign(this.queued, { collect: () => this.queued.set(this.backlog.used) });
  }

  /** An empty commit opens the connection and has PostgreSQL make its plans, so that the first writes wait for neither. */
  onModuleInit(): void {
    append(this.database.commits, [], false).catch(() => {});
  }

  /** Answers with JSON in the shape of the input: one envelope, or an array of them. */
  async write<T extends Item>(context: WriteContext, input: T | T[], toDraft: (item: T) => Draft): Promise<string> {
    const { workspaceId } = context;
    const isBatch = Array.isArray(input);
    // Drafts that are made one after another find the processor's caches warm, so a tiny write waits for its group first.
    if (context.isTiny && !this.ownQueues.has(workspaceId)) await this.pacer.join();
    const plan = planWrite(context, input, toDraft);
    const { distinct, draftIndexOf, claims, drafts } = context.isTiny
      ? runToEnd(plan)
      : await runInSlices(workspaceId, plan);

    if (!context.prepaid && this.rate.isLimited(workspaceId)) await this.rate.spend(workspaceId, drafts.length);
    const outcome = await this.commit({ workspaceId, drafts, claims });
    if (outcome.kind === 'conflict') throw idempotencyConflict(isBatch ? distinct[outcome.draft] : undefined);
    const { envelopes } = outcome;
    if (envelopes.includes(null)) await this.fillInRepeats(workspaceId, envelopes, claims);
    const json = draftIndexOf.map((place) => envelopes[place]).join();
    return isBatch ? `[${json}]` : json;
  }

  /**
   * Writes each item whose key has not been written in the last 24 hours, whatever its content was then. There may be any
   * number of items. They commit in parts, so after a failure the caller must send them all again.
   */
  async writeOnce<T>(writer: Writer, items: Map<string, T>, toDraft: (item: T) => Draft): Promise<void> {
    const { workspaceId } = writer;
    // The rate is spent for all parts at once. Otherwise a batch beyond the burst would be refused midway at every try.
    await this.rate.spend(workspaceId, items.size);
    const rest = items.entries();
    for (let left = items.size; left > 0;) {
      const { drafts, claims } = await runInSlices(workspaceId, planPart(writer, rest, toDraft));
      await this.commit({ workspaceId, drafts, claims });
      left -= drafts.length;
    }
  }

  /** Whether the item's idempotency key is known, so that `write` would append nothing. */
  async isRepeat(context: WriteContext, item: Item): Promise<boolean> {
    const { workspaceId } = context;
    const claims = claimsOf(context, item);
    return claims.length > 0 && (await readClaimed(this.database.for(workspaceId), workspaceId, claims)).size > 0;
  }

  private async commit(request: WriteRequest): Promise<Exclude<SettledOutcome, { kind: 'no_workspace' }>> {
    const share = this.backlog.take(request.workspaceId, weightOf(request));
    const outcome = await this.enqueue(request).finally(share.release);
    if (outcome.kind === 'no_workspace') throw workspaceNotFound();
    return outcome;
  }

  private enqueue(request: WriteRequest): Promise<SettledOutcome> {
    const { workspaceId } = request;
    const isHeavy = this.backlog.heldBy(workspaceId) > MAX_SHARED_WEIGHT;
    const queue = isHeavy || this.ownQueues.has(workspaceId) ? this.ownQueue(workspaceId) : this.shared;
    const deadline = performance.now() + MAX_WAIT_MS;
    return new Promise((resolve, reject) => queue.push({ request, deadline, resolve, reject }));
  }

  private ownQueue(workspaceId: string): CommitQueue {
    const existing = this.ownQueues.get(workspaceId);
    if (existing) return existing;
    const queue: CommitQueue = new CommitQueue(
      // The queue does its own retrying, so that each write keeps its own deadline.
      () => this.commitNext(queue, this.headLocks.for(workspaceId, 0)),
      OWN_GROUPS_IN_FLIGHT,
      () => this.ownQueues.delete(workspaceId),
    );
    this.ownQueues.set(workspaceId, queue);
    return queue;
  }

  private async commitNext(queue: CommitQueue, db: Queryable): Promise<void> {
    for (const write of queue.takeOverdue(performance.now())) {
      write.reject(
        new Problem('unavailable', 'The log stayed locked or busy. Nothing was written; try again shortly.'),
      );
    }
    const group = queue.takeGroup();
    if (group.length > 0) await this.commitGroup(queue, db, group);
  }

  /** A write that is committed outside any `queue` waits for its locks, as in a workspace's own queue. */
  private async commitGroup(queue: CommitQueue | undefined, db: Queryable, group: QueuedWrite[]): Promise<void> {
    const stopTimer = this.commitSeconds.startTimer();
    try {
      const requests = group.map((write) => write.request);
      const outcomes = await append(db, requests, queue !== this.shared);
      stopTimer();
      this.outage.worked();
      let events = 0;
      group.forEach((write, index) => {
        const outcome = outcomes[index];
        if (!outcome || outcome.kind === 'busy') return this.ownQueue(write.request.workspaceId).push(write);
        if (outcome.kind === 'committed') for (const envelope of outcome.envelopes) if (envelope) events++;
        write.resolve(outcome);
      });
      this.committedEvents.inc(events);
    } catch (error) {
      this.recover(queue, group, error);
    }
  }

  /** Only a group that PostgreSQL itself rolled back is tried again. After a lost connection it may be committed. */
  private recover(queue: CommitQueue | undefined, group: QueuedWrite[], error: unknown): void {
    const isGroupRefused =
      !(error instanceof DatabaseUnavailable) && sqlStateOf(error) !== undefined && group.length > 1;
    if (wasRolledBack(error) && queue && queue !== this.shared) {
      queue.putBack(group);
    } else if (wasRolledBack(error) || (isGroupRefused && queue === this.shared)) {
      // The error does not say whose write was the cause. Once each workspace has its own queue, only that one waits.
      for (const write of group) this.ownQueue(write.request.workspaceId).push(write);
    } else if (isGroupRefused) {
      // Committing each write alone shows which one was the cause. The writes behind them in the queue do not wait for that.
      for (const write of group)
        void this.commitGroup(undefined, this.headLocks.for(write.request.workspaceId, 0), [write]);
    } else if (error instanceof DatabaseUnavailable) {
      this.outage.failed(error);
      for (const write of group) write.reject(new Problem('unavailable', OUTCOME_UNKNOWN));
    } else {
      for (const write of group) write.reject(error);
    }
  }

  private async fillInRepeats(workspaceId: string, envelopes: (string | null)[], claims: Claim[]): Promise<void> {
    const repeated = claims.filter(({ draft }) => envelopes[draft] === null);
    const first = await readClaimed(
      this.database.for(workspaceId),
      workspaceId,
      repeated.map(({ claim }) => claim),
    );
    for (const { draft, claim } of repeated) envelopes[draft] ??= first.get(claim) ?? null;
    if (envelopes.includes(null)) {
      throw new Problem('unavailable', 'An idempotency key expired during the write. Send the request again.');
    }
  }
}
