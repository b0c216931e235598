// Step 6 of an event's path: the one follower of a log. SSE, webhooks and MCP all get their events from it.
//
// Job: when told a log's new head, it reads each new event once and offers it to the recipients that may see it.
// Invariant: events are offered in order and none is skipped, and `head` moves to an event only after it was offered.
// Trade-off: it never waits for a recipient. One that cannot keep up has to read the log for itself.
// Next: apps/gateway/src/fanout/subscriber.ts.
import { setTimeout as sleep } from 'node:timers/promises';
import { gapAround, isTransient, type AuditType, type Bounds } from '#protocol';
import { logger } from '#runtime';
import { FIRST_READ_COUNT, nextReadCount, type FeedEvent, type Slice } from './feed-event.js';
import type { LogRange, LogReader } from './log-reader.js';
import { RecentEvents } from './recent-events.js';
import { RecipientIndex, type Indexed } from './recipient-index.js';

/** After one of these events, the events cached in memory may have been erased from the log. */
const ERASURES: ReadonlySet<string> = new Set<AuditType>(['subject.erased', 'workspace.purged']);

/** It is offered each event that its view shows, once. Of the others, it gets only some that its subjects may see. */
export interface Recipient extends Indexed {
  /** The recipient is closed when an event in the log revokes this key. */
  readonly keyId?: string;
  offer(event: FeedEvent): void;
  /** This is called before any event of a new key is offered. */
  keyIntroduced?(name: string): void;
  /** This is called when retention removed events before the channel had read them. */
  skipped(): void;
  /**
   * This is called after a recovery, with whether the channel's own head survived it. A recipient that does not close
   * itself goes on from that head.
   */
  recovered?(log: Bounds, isHeadKept: boolean): void;
  close(reason: 'revoked' | 'unavailable'): void;
}

export class Channel<Member extends Recipient = Recipient> {
  readonly recent = new RecentEvents();
  readonly recipients = new Set<Member>();
  private readonly index = new RecipientIndex<Member>();
  private target = 0;
  private advancing = false;
  private readCount = FIRST_READ_COUNT;

  /** A null `workspaceId` means the log of all workspaces. Every event up to `head` has been offered. */
  constructor(
    public epoch: string,
    readonly workspaceId: string | null,
    public head: number,
    private readonly reader: Pick<LogReader, 'read'>,
    private readonly maxOutageMs = MAX_OUTAGE_MS,
  ) {}

  add(recipient: Member): void {
    this.recipients.add(recipient);
    this.index.add(recipient);
  }

  remove(recipient: Member): void {
    this.recipients.delete(recipient);
    this.index.remove(recipient);
    if (this.recipients.size === 0) this.recent.clear();
  }

  closeAll(cause: unknown): void {
    if (this.recipients.size === 0) return;
    logger.error({ err: cause, workspace: this.workspaceId }, 'A log cannot be followed, so its streams are closed');
    for (const recipient of this.recipients) recipient.close('unavailable');
  }

  /** Goes on in a new epoch. Recipients may have been offered events that are lost, so each checks its own cursor. */
  recover(epoch: string, log: Bounds): void {
    const isHeadKept = this.head >= log.floor && this.head <= log.head && !gapAround(this.head, log.gaps);
    this.epoch = epoch;
    this.target = this.head;
    for (const recipient of this.recipients) recipient.recovered?.(log, isHeadKept);
  }

  /** Reads up to `target`, which the log must have reached. Returns the read if it starts one. A failure is final. */
  advanceTo(target: number): Promise<void> | undefined {
    if (target > this.target) this.target = target;
    if (this.advancing || this.head >= this.target) return undefined;
    this.advancing = true;
    return this.advance();
  }

  private readonly inUse = (): boolean => this.recipients.size > 0;

  private async advance(): Promise<void> {
    while (this.head < this.target) {
      const { epoch, workspaceId, head: after } = this;
      const read = (): Promise<Slice> =>
        this.reader.read({ epoch, workspaceId, after, count: Math.min(this.target - after, this.readCount) });
      const slice = await readWithRetry(read, after, () => this.inUse() && epoch === this.epoch, this.maxOutageMs);
      // What was read before a recovery may be lost.
      if (epoch !== this.epoch) continue;
      if (!slice || !this.inUse()) return;
      if (slice.kind === 'expired') this.skipTo(slice.floor);
      if (slice.kind !== 'events') continue;
      for (const event of slice.events) this.publish(event);
      this.head = slice.through;
      this.readCount = nextReadCount(slice.events, this.readCount);
    }
    this.advancing = false;
  }

  private publish(event: FeedEvent): void {
    if (event.revokes !== undefined) this.revoke(event.revokes);
    if (event.introduces !== undefined) for (const each of this.recipients) each.keyIntroduced?.(event.introduces);
    this.index.forEach(event.facets, (recipient) => recipient.offer(event));
    this.head = event.cursor;
    if (ERASURES.has(event.facets.type)) this.recent.clear();
    if (this.inUse()) this.recent.push(event);
  }

  /** Revocations are applied in log order, so no later event reaches the revoked key. */
  private revoke(keyId: string): void {
    for (const recipient of this.recipients) if (recipient.keyId === keyId) recipient.close('revoked');
  }

  private skipTo(floor: number): void {
    for (const recipient of this.recipients) recipient.skipped();
    this.recent.clear();
    this.head = floor;
  }
}

/** An event without its envelope, which may be large. */
export type EventOutline = Pick<FeedEvent, 'cursor' | 'facets' | 'revokes' | 'isOfLongRun'>;

/**
 * Follows a log over one range, for a caller that keeps its own cursor. It returns no `events` if retention
 * has removed some of them. It does not retry during an outage, because the caller's next pass does.
 */
export async function followRange(
  reader: Pick<LogReader, 'read'>,
  { epoch, workspaceId, after, count }: LogRange,
): Promise<{ through: number; events?: EventOutline[] }> {
  let events: EventOutline[] | undefined = [];
  const collector: Recipient = {
    view: { subjects: null },
    offer: ({ cursor, facets, revokes, isOfLongRun }) => events?.push({ cursor, facets, revokes, isOfLongRun }),
    skipped: () => (events = undefined),
    close: () => {},
  };
  const channel = new Channel(epoch, workspaceId, after, reader, 0);
  channel.add(collector);
  try {
    await channel.advanceTo(after + count);
  } finally {
    channel.remove(collector);
  }
  return { through: channel.head, events };
}

/** How long SSE streams stay open during an outage of PostgreSQL. */
export const MAX_OUTAGE_MS = 5 * 60_000;

/**
 * Retries a read through an outage. A permanent error is thrown at once, and a transient one after `maxOutageMs`, so
 * that no stream looks healthy while it delivers nothing. Returns `undefined` once `wanted` returns false.
 */
export async function readWithRetry<Read extends Slice>(
  read: () => Promise<Read>,
  after: number,
  wanted: () => boolean,
  maxOutageMs = MAX_OUTAGE_MS,
): Promise<Read | undefined> {
  for (let waitedMs = 0, waitMs = 50; wanted(); waitMs = Math.min(waitMs * 2, 1000)) {
    try {
      const slice = await read();
      if (slice.kind === 'events' && slice.through <= after) {
        throw new Error(`PostgreSQL lacks the event after ${after}. If it was restored, run "runfeed restored".`);
      }
      return slice;
    } catch (error) {
      if (!isTransient(error) || (waitedMs += waitMs) > maxOutageMs) throw error;
      await sleep(waitMs, undefined, { ref: false });
    }
  }
  return undefined;
}
