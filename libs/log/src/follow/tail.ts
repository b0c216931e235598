// Step 5 of an event's path: a process learns that a log has new events.
//
// Job: it follows the Redis index with one blocking read for all workspaces, and tells each log's channel its new head.
// It also wakes the loops of webhooks, consumers and MCP. A process has one, which does nothing while nobody listens.
// Invariant: no new head is missed. The ledger in PostgreSQL fills gaps in the index, reveals a lost last pointer,
// and replaces the index while Redis is down or full.
// Trade-off: each process hears about every workspace, but Redis serves it one read instead of thousands.
// Next: channel.ts.
import { Global, Inject, Injectable, Module, type OnApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { Database, retryAtStartup, type Queryable } from '#postgres';
import { isTransient } from '#protocol';
import { gauge, logger, Loop, PollInterval, SETTINGS, type Settings } from '#runtime';
import { readMoves, type Moves } from '../ledger/ledger.js';
import { RedisLogReader } from '../ledger/redis-reader.js';
import { readBounds } from '../read/read-log.js';
import { databaseOf } from '../recovery/recovery.js';
import { Channel, type Recipient } from './channel.js';
import { LogReader } from './log-reader.js';

const COMPARE_MS = 400;
/** How often the ledger is read while it stands in for the index. Only a gateway's streams need the faster pace. */
const POLL_MS = { gateway: 50, other: 250 };
const ASLEEP_MS = 60_000;
/** An event stays in memory for one or two of these. A stream that is further behind reads from Redis. */
const AGE_MS = 15_000;
const LEDGER_EVENTS = 5000;

/** When further behind than this, it is cheaper to look up the followed logs' heads than to read the ledger. */
const MAX_CATCH_UP = 50_000;

const HEADS_PER_QUERY = 1000;

/** The state of a log in the database snapshot in which an SSE stream's key was checked. */
export interface OpeningSnapshot {
  workspaceId: string | null;
  head: number;
  ledgerHead: number;
}

/** It is told of each workspace whose log has grown. With no workspace, any log may have. */
export type Watcher = (workspaceId?: string) => void;

const gatewayGauges = () => ({
  lag: gauge('gateway_lag_events', 'Events that were stamped a poll ago, and that this gateway has not heard of.'),
  polling: gauge('gateway_polling_postgres', '1 while PostgreSQL stands in for the Redis index.'),
});

@Injectable()
export class LogTail<Member extends Recipient = Recipient> implements OnModuleInit, OnApplicationShutdown {
  /** It is empty while nothing is followed. */
  epoch = '';
  readonly redis: RedisLogReader;
  readonly reader: LogReader;
  /** The logs that have a recipient in this process. `null` is the log of all workspaces. */
  readonly channels = new Map<string | null, Channel<Member>>();
  private position = 0;
  private readonly db: Queryable;
  private readonly watchers = new Set<Watcher>();
  /** Workspaces whose log may have grown without their channel being told. */
  private readonly toRecheck = new Set<string>();
  private readonly rechecking = new Loop('Looking up heads', () => this.recheckHeads());
  /** It is set in a gateway, which follows the logs for as long as it runs. */
  private gateway?: ReturnType<typeof gatewayGauges>;
  private readonly following = new Loop('Following the Redis index', () => this.followIndex());
  private readonly comparing = new Loop('Following the ledger', () => this.compareWithLedger());
  private readonly compareInterval = new PollInterval(COMPARE_MS, 1000);
  private readonly ageing = new Loop('Ageing the recent events', () => this.ageRecent());
  private readonly loops = [this.following, this.comparing, this.rechecking, this.ageing];
  private lastLedgerHead = 0;
  private polling = false;
  private warnedOfRestore = false;

  constructor(database: Database, @Inject(SETTINGS) settings: Settings) {
    this.db = database.main;
    this.redis = new RedisLogReader(settings.REDIS_URL);
    this.reader = new LogReader(this.redis, this.db);
  }

  onModuleInit(): void {
    for (const loop of this.loops) loop.start();
  }

  async onApplicationShutdown(): Promise<void> {
    const stopped = Promise.all(this.loops.map((loop) => loop.stop()));
    this.redis.close();
    await stopped;
  }

  /** A gateway calls this before any recipient joins. */
  async startForGateway(): Promise<void> {
    this.gateway = gatewayGauges();
    await retryAtStartup('Finding the end of the ledger', () => this.readLedger(0));
    this.comparing.wake();
  }

  /** A new watcher must look once for itself, at what was committed before this call. */
  watch(watcher: Watcher): void {
    if (this.watchers.size === 0) this.comparing.wake();
    this.watchers.add(watcher);
  }

  unwatch(watcher: Watcher): void {
    this.watchers.delete(watcher);
  }

  /** Adds a recipient to its log's channel. A new channel starts at the snapshot's head. */
  join({ workspaceId, head, ledgerHead }: OpeningSnapshot, create: (channel: Channel<Member>) => Member): Member {
    const existing = this.channels.get(workspaceId);
    const channel = existing ?? new Channel<Member>(this.epoch, workspaceId, head, this.reader);
    const recipient = create(channel);
    channel.add(recipient);
    this.channels.set(workspaceId, channel);
    // The log may have grown since the snapshot, while there was no channel to be told.
    if (!existing && this.position > ledgerHead) this.recheck(workspaceId);
    return recipient;
  }

  leave(channel: Channel<Member>, recipient: Member): void {
    channel.remove(recipient);
    if (channel.recipients.size === 0) this.channels.delete(channel.workspaceId);
  }

  /** Rethrows the error of a query that all streams need. A permanent one closes them, so they don't look healthy. */
  readonly fail: (error: unknown) => never = (error) => {
    if (!isTransient(error)) for (const channel of this.channels.values()) channel.closeAll(error);
    throw error;
  };

  private async followIndex(): Promise<number> {
    const { epoch } = this;
    if (epoch === '') return ASLEEP_MS;
    const pointers = await this.redis.awaitPointers(epoch, this.position).catch((error: unknown) => {
      this.setPolling(true);
      throw error;
    });
    if (this.polling && pointers.length === 0) {
      const position = Math.max(this.position, this.lastLedgerHead);
      const isCurrent = await this.redis.indexIsCurrent(epoch, position).catch(() => false);
      if (isCurrent && position === this.position) this.setPolling(false);
    }
    for (const pointer of pointers) {
      while (pointer.after > this.position && (await this.readLedger(LEDGER_EVENTS)));
      if (epoch !== this.epoch) break;
      // Redis can be ahead of the ledger only after a restore that could not be detected.
      if (pointer.after > this.position) return COMPARE_MS;
      this.setPolling(false);
      for (const span of pointer.spans) this.moved(span.workspaceId, span.lastSeq);
      this.advanceTo(pointer.last);
    }
    return 0;
  }

  private async compareWithLedger(): Promise<number> {
    if (!this.gateway && this.watchers.size === 0) {
      // The next watcher then starts at the end of the ledger, and not where the last one left.
      this.epoch = '';
      this.polling = false;
      return ASLEEP_MS;
    }
    const missed = Math.max(0, this.lastLedgerHead - this.position);
    this.gateway?.lag.set(missed);
    if (missed > 0) this.setPolling(true);
    const before = this.lastLedgerHead;
    const more = await this.readLedger(this.polling ? LEDGER_EVENTS : 0);
    if (!this.polling) return this.compareInterval.after(this.lastLedgerHead !== before);
    return more ? 0 : POLL_MS[this.gateway ? 'gateway' : 'other'];
  }

  /** Returns whether the ledger has more rows to read. */
  private async readLedger(maxEvents: number): Promise<boolean> {
    const { epoch: askedEpoch, position: asked } = this;
    const moves = await readMoves(this.db, asked, maxEvents).catch(this.fail);
    const { epoch, floor, head, through, heads } = moves;
    if (askedEpoch !== this.epoch) return false;
    if (epoch !== this.epoch) return this.enterEpoch(moves).then(() => false);
    this.lastLedgerHead = head;

    if (asked < floor || head - asked > MAX_CATCH_UP) {
      this.advanceTo(head);
      for (const workspaceId of this.channels.keys()) this.recheck(workspaceId);
      this.tellWatchers();
    } else {
      for (const [workspaceId, seq] of heads) this.moved(workspaceId, seq);
      this.advanceTo(through);
      if (asked > head && !this.warnedOfRestore) logger.error('The log has gone backwards. Run "runfeed restored".');
      this.warnedOfRestore = asked > head;
    }
    return this.position < head;
  }

  /** After a recovery, each log goes on from what survived. Nothing of a database that was replaced goes on. */
  private async enterEpoch(ledger: Moves): Promise<void> {
    const [before, { epoch }] = [this.epoch, ledger];
    const ids = [...this.channels.keys()].filter((id) => id !== null);
    const found = ids.length > 0 ? await readBounds(this.db, ids).catch(this.fail) : [];
    if (before !== this.epoch) return;
    this.epoch = epoch;
    this.position = this.lastLedgerHead = ledger.head;
    this.following.wake();
    this.tellWatchers();
    const logs = new Map(ids.map((id, index) => [id, found[index]]));
    for (const [id, channel] of this.channels) {
      const log = id === null ? ledger : logs.get(id);
      if (log?.epoch === epoch && databaseOf(epoch) === databaseOf(before)) {
        channel.recover(epoch, log);
        this.moved(id, log.head);
      } else for (const recipient of channel.recipients) recipient.close('unavailable');
    }
  }

  private advanceTo(position: number): void {
    this.position = Math.max(this.position, position);
    this.moved(null, this.position);
  }

  private moved(workspaceId: string | null, head: number): void {
    const channel = this.channels.get(workspaceId);
    channel?.advanceTo(head)?.catch((error: unknown) => channel.closeAll(error));
    if (workspaceId !== null) this.tellWatchers(workspaceId);
  }

  private tellWatchers(workspaceId?: string): void {
    for (const watcher of this.watchers) watcher(workspaceId);
  }

  private recheck(workspaceId: string | null): void {
    if (workspaceId === null) return this.moved(null, this.position);
    this.toRecheck.add(workspaceId);
    this.rechecking.wake();
  }

  private async recheckHeads(): Promise<number> {
    const ids = [...this.toRecheck].slice(0, HEADS_PER_QUERY);
    if (ids.length === 0) return ASLEEP_MS;
    for (const id of ids) this.toRecheck.delete(id);
    try {
      const logs = await readBounds(this.db, ids);
      ids.forEach((id, index) => logs[index]?.epoch === this.epoch && this.moved(id, logs[index].head));
    } catch (error) {
      for (const id of ids) this.toRecheck.add(id);
      this.fail(error);
    }
    return 0;
  }

  private ageRecent(): Promise<number> {
    for (const { recent } of this.channels.values()) recent.age();
    return Promise.resolve(AGE_MS);
  }

  private setPolling(polling: boolean): void {
    if (polling === this.polling) return;
    this.polling = polling;
    this.gateway?.polling.set(Number(polling));
    if (polling) this.comparing.wake();
  }
}

@Global()
@Module({ providers: [LogTail], exports: [LogTail] })
export class LogTailModule {}
