// Step 4 of an event's path: from PostgreSQL to Redis.
//
// Job: it moves outbox rows into the ledger, which gives each event a position among all workspaces ("stamping"). Then it
// copies the events into their workspace's Redis stream, and adds a pointer to them to the index stream.
// Invariant: every step can be repeated, so any number of relays can run, and die at any point. While one works, the others
// stand by to save CPU.
// Trade-off: Redis is only a cache. A relay that is far behind skips to the newest events, and readers fetch the rest
// from PostgreSQL.
// Next: libs/log/src/follow/tail.ts, in a gateway.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Inject, Injectable, type BeforeApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { isRedisFull, readLedger, RedisLogWriter, reportLogHealth, stamp } from '#log';
import type { BatchLimits, LedgerPart, Stamped } from '#log';
import { Database } from '#postgres';
import { counter, gauge, Loop, OutageLog, SETTINGS, type Settings } from '#runtime';
import { OutboxListener } from './outbox-listener.js';
import { Trimmer } from './trimmer.js';

const POLL_MS = 100;
/** While notifications arrive, a poll only finds what a relay that died has left unpublished. */
const LISTENING_POLL_MS = 1000;
const TRIM_MS = 500;

/**
 * Passes start this far apart, so that each carries many events. Under load that is almost a core's own pace, so the commits of
 * several cores share a pass. A lone event does not wait.
 */
const minPassMs = (lastEvents: number): number => (lastEvents < 4 ? 5 : 13);

const published = counter('published_events_total', 'Events that this relay sent to Redis.');
const skipped = counter(
  'unpublished_events_total',
  'Events that Redis never got, as their span was too large or the relay far behind.',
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
  private readonly id = randomUUID();
  private previous?: Stamped;
  /** The next pass's stamp, which a backlog starts early. */
  private ahead?: Promise<Stamped>;
  /** Where this relay's last pass has left Redis. It saves asking Redis, for as long as no other relay stamps. */
  private sent?: { epoch: string; position: number };
  private canPublish = true;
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
    // After a failover, Redis may lack what was sent last.
    redis.onReconnect(() => (this.sent = undefined));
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
    const { previous } = this;
    const rest = this.passStartedAt + minPassMs(previous?.stamped ?? 0) - performance.now();
    if (rest >= 1 && !previous?.hasMore) await sleep(rest);
    this.passStartedAt = performance.now();

    const stamping = this.ahead ?? this.stamp();
    this.ahead = undefined;
    const current = (this.previous = await stamping);
    // In a backlog, PostgreSQL works on the next pass while Redis takes this one. A failure surfaces in that pass.
    if (current.hasMore) (this.ahead = this.stamp()).catch(() => {});
    this.listener.setPaused(current.standbyMs > 0);

    let isPublished = false;
    try {
      const published = await this.redisHead(current);
      // What another relay has just stamped is left to it, until it has had a whole pass to publish it.
      const abandoned = previous?.epoch === current.epoch && published !== undefined && published < previous.head;
      if (current.stamped > 0 || abandoned) await this.publish(current, published);
      isPublished = current.stamped > 0 || (published ?? current.head) >= current.head;
      this.canPublish = true;
      this.redisOutage.worked();
    } catch (error) {
      // Stamping goes on without Redis, because gateways then follow the ledger itself.
      this.canPublish = false;
      this.redisOutage.failed(error);
      if (isRedisFull(error)) this.trimmer.makeRoom();
    }
    if (current.standbyMs > 0) return current.standbyMs;
    if (current.hasMore) return 0;
    if (!this.listener.isListening) return current.stamped > 1 ? 0 : POLL_MS;
    return isPublished ? LISTENING_POLL_MS : POLL_MS;
  }

  /** A relay that cannot publish reads no events, and does not have the others stand by. */
  private async stamp(): Promise<Stamped> {
    const { main } = this.database;
    if (!this.canPublish) return stamp(main, BATCH);
    const pass = await stamp(main, BATCH, this.id);
    if (pass.stamped > 0) pass.part ??= await readLedger(main, pass.epoch, pass.head - pass.stamped, BATCH);
    return pass;
  }

  /** Returns the last position in Redis, or `undefined` if Redis holds nothing of this epoch. */
  private async redisHead({ epoch, head, stamped }: Stamped): Promise<number | undefined> {
    const { sent } = this;
    this.sent = undefined;
    if (stamped > 0 && sent?.epoch === epoch && sent.position === head - stamped) return sent.position;
    return (await this.redis.newestPointer(epoch))?.last;
  }

  /** Copies the ledger into Redis, starting from Redis's own head. Doing so twice is harmless. */
  private async publish({ epoch, head, stamped, part: newest }: Stamped, redisHead: number | undefined): Promise<void> {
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
      const part = after === liveEnd && newest ? newest : await readLedger(this.database.main, epoch, after, BATCH);
      if (!part) break;
      await this.send(epoch, part);
      after = part.pointer.last;
    }
    lag.set(0);
  }

  private async send(epoch: string, part: LedgerPart): Promise<void> {
    this.sent = undefined;
    try {
      await this.redis.publish(epoch, part);
    } catch (error) {
      this.redisWasFull ||= isRedisFull(error);
      throw error;
    }
    const { after, last } = part.pointer;
    this.redisWasFull = false;
    this.sent = { epoch, position: last };
    const copied = part.envelopes.reduce((sum, { length }) => sum + length, 0);
    published.inc(copied);
    skipped.inc(last - after - copied);
  }

  private async trim(): Promise<number> {
    if (this.previous) await this.trimmer.trim(this.previous.epoch);
    return TRIM_MS;
  }
}
