// Step 4 of an event's path: from PostgreSQL to Redis.
//
// Job: it moves outbox rows into the ledger, which gives each event a position among all workspaces ("stamping"). Then it
// copies the events into their workspace's Redis stream, and adds a pointer to them to the index stream.
// Invariant: every step can be repeated, so any number of relays can run, and die at any point.
// Trade-off: Redis is only a cache. A relay that is far behind skips to the newest events, and readers fetch the rest
// from PostgreSQL.
// Next: libs/log/src/follow/tail.ts, in a gateway.
import { setTimeout as sleep } from 'node:timers/promises';
import { Inject, Injectable, type BeforeApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { isRedisFull, readLedger, RedisLogWriter, reportLogHealth, stamp } from '#log';
import type { BatchLimits, LedgerEntry, Pointer, Publication, Stamped } from '#log';
import { Database } from '#postgres';
import { counter, gauge, Loop, OutageLog, SETTINGS, type Settings } from '#runtime';
import { OutboxListener } from './outbox-listener.js';
import { Trimmer } from './trimmer.js';

const POLL_MS = 100;
/** While notifications arrive, a poll only finds what a relay that died has left unpublished. */
const LISTENING_POLL_MS = 1000;
const TRIM_MS = 500;

/** Under load, passes start this far apart, so that each carries many events. A lone event does not wait. */
const MIN_PASS_MS = 5;

const published = counter('published_events_total', 'Events that this relay sent to Redis.');
const skipped = counter(
  'unpublished_events_total',
  'Events that Redis never got, as the relay jumped to the live end.',
);
const lag = gauge('relay_lag_events', 'Events that are stamped but not in Redis.');

export const BATCH: BatchLimits = { events: 1000, bytes: 2 * 1024 * 1024 };

/** A longer backfill would delay new events, so it is skipped. Readers fetch the gap from PostgreSQL instead. */
const MAX_BACKFILL = 10_000;

@Injectable()
export class Relay implements OnModuleInit, BeforeApplicationShutdown {
  private readonly relaying = new Loop('Relaying', () => this.relay());
  private readonly trimming = new Loop('Trimming', () => this.trim());
  private readonly redisOutage = new OutageLog('Publishing to Redis');
  private readonly listener: OutboxListener;
  private previous?: Stamped;
  private passStartedAt = 0;
  /** A backfill grows while Redis refuses it, so one that did not fit in Redis's memory would never fit. */
  private redisWasFull = false;

  constructor(
    private readonly database: Database,
    private readonly redis: RedisLogWriter,
    private readonly trimmer: Trimmer,
    @Inject(SETTINGS) settings: Settings,
  ) {
    this.listener = new OutboxListener(settings.DATABASE_URL, database.main, () => this.relaying.wake());
  }

  onModuleInit(): void {
    reportLogHealth(this.database.control);
    for (const part of [this.listener, this.relaying, this.trimming]) part.start();
  }

  async beforeApplicationShutdown(): Promise<void> {
    await Promise.all([this.listener.stop(), this.relaying.stop(), this.trimming.stop()]);
    this.redis.close();
  }

  private async relay(): Promise<number> {
    const rest = this.passStartedAt + MIN_PASS_MS - performance.now();
    if (rest >= 1) await sleep(rest);
    this.passStartedAt = performance.now();

    const { previous } = this;
    // Redis is asked while the stamp runs, to save a round trip. A failure surfaces when the answer is awaited.
    const redisHead = previous && this.redisHead(previous.epoch);
    redisHead?.catch(() => {});
    const current = (this.previous = await stamp(this.database.main, BATCH));
    const sameEpoch = previous?.epoch === current.epoch;

    let isPublished = false;
    try {
      const published = await (sameEpoch ? redisHead : this.redisHead(current.epoch));
      // What another relay has just stamped is left to it, until it has had a whole pass to publish it.
      const abandoned = sameEpoch && published !== undefined && published < previous.head;
      if (current.stamped > 0 || abandoned) await this.publish(current, published);
      isPublished = current.stamped > 0 || (published ?? current.head) >= current.head;
      this.redisOutage.worked();
    } catch (error) {
      // Stamping goes on without Redis, because gateways then follow the ledger itself.
      this.redisOutage.failed(error);
      if (isRedisFull(error)) this.trimmer.makeRoom();
    }
    if (!this.listener.isListening) return current.stamped > 1 ? 0 : POLL_MS;
    return current.hasMore ? 0 : isPublished ? LISTENING_POLL_MS : POLL_MS;
  }

  /** Returns the last position in Redis, or `undefined` if Redis holds nothing of this epoch. */
  private async redisHead(epoch: string): Promise<number | undefined> {
    return (await this.redis.newestPointer(epoch))?.last;
  }

  /** Copies the ledger into Redis, starting from Redis's own head. Doing so twice is harmless. */
  private async publish({ epoch, head, stamped }: Stamped, redisHead: number | undefined): Promise<void> {
    const liveEnd = head - stamped;
    let after = redisHead ?? liveEnd;
    if (liveEnd - after > (this.redisWasFull ? 0 : MAX_BACKFILL)) {
      // With nothing new, the ledger's last row is published, so that Redis's head says where the log is.
      const jumpTo = Math.min(liveEnd, head - 1);
      skipped.inc(jumpTo - after);
      after = jumpTo;
    }
    while (after < head) {
      lag.set(head - after);
      const entries = await readLedger(this.database.main, epoch, after, BATCH);
      const pointer = pointerTo(entries);
      if (!pointer) break;
      await this.send(epoch, publicationsOf(entries), pointer);
      published.inc(pointer.last - pointer.after);
      after = pointer.last;
    }
    lag.set(0);
  }

  private async send(epoch: string, publications: Publication[], pointer: Pointer): Promise<void> {
    try {
      await this.redis.publish(epoch, publications, pointer);
      this.redisWasFull = false;
    } catch (error) {
      if (isRedisFull(error)) {
        this.redisWasFull = true;
        await this.redis.retract(epoch, publications);
      }
      throw error;
    }
  }

  private async trim(): Promise<number> {
    if (this.previous) await this.trimmer.trim(this.previous.epoch);
    return TRIM_MS;
  }
}

/** Makes one publication for each consecutive range of a workspace's events. */
function publicationsOf(entries: LedgerEntry[]): Publication[] {
  const publications: Publication[] = [];
  const latest = new Map<string, Publication>();
  for (const { workspaceId, lastSeq, envelopes } of entries) {
    const open = latest.get(workspaceId);
    if (open?.lastSeq === lastSeq - envelopes.length) {
      open.envelopes.push(...envelopes);
      open.lastSeq = lastSeq;
    } else if (envelopes.length > 0) {
      const publication = { workspaceId, lastSeq, envelopes };
      publications.push(publication);
      latest.set(workspaceId, publication);
    }
  }
  return publications;
}

function pointerTo(entries: LedgerEntry[]): Pointer | undefined {
  const [first, last] = [entries[0], entries.at(-1)];
  if (!first || !last) return undefined;
  return {
    after: first.lastPosition - (first.lastSeq - first.firstSeq + 1),
    last: last.lastPosition,
    spans: entries,
    stampedAt: last.stampedAt.getTime(),
    totalBytes: last.totalBytes,
  };
}
