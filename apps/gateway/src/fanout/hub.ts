import { Injectable, type OnModuleInit } from '@nestjs/common';
import { LogTail, RunVerdicts, type Channel, type OpeningSnapshot } from '#log';
import { Database } from '#postgres';
import { StreamQuota } from '#tenancy';
import { closes, openStreams } from '../metrics.js';
import type { Connection } from '../sse/connection.js';
import { Flusher } from './flusher.js';
import { Replayer } from './replayer.js';
import type { Subscriber, SubscriberFactory, SubscriberHost, Subscription } from './subscriber.js';

/** Holds this gateway's SSE streams. It adds each to its log's channel, and removes it when it ends. */
@Injectable()
export class Hub implements SubscriberHost, OnModuleInit {
  readonly subscribers = new Set<Subscriber>();
  private readonly replayer: Replayer;
  private readonly verdicts: RunVerdicts;
  private readonly flushers = new WeakMap<Channel, Flusher>();

  constructor(
    database: Database,
    private readonly quota: StreamQuota,
    readonly tail: LogTail<Subscriber>,
  ) {
    this.replayer = new Replayer(database, tail.redis);
    this.verdicts = new RunVerdicts(database.main);
  }

  onModuleInit(): Promise<void> {
    return this.tail.startForGateway();
  }

  /** Registers a stream that the quota has already admitted. It receives nothing until `catchUp` is called. */
  subscribe(
    connection: Connection,
    subscription: Subscription,
    snapshot: OpeningSnapshot,
    create: SubscriberFactory,
  ): Subscriber {
    const subscriber = this.tail.join(snapshot, (channel) =>
      create(channel, connection, this, { ...subscription, judge: this.verdicts.judgeOf(subscription.view, channel) }),
    );
    openStreams.set(this.subscribers.add(subscriber).size);
    return subscriber;
  }

  flusherOf(channel: Channel): Flusher {
    const flusher = this.flushers.get(channel) ?? new Flusher();
    this.flushers.set(channel, flusher);
    return flusher;
  }

  /** Ends the oldest stream of another workspace that holds over half of all streams. Returns whether it did. */
  makeRoomFor(workspaceId: string | null): boolean {
    const { channels } = this.tail;
    // The other workspace must hold more than this one will, or the two would keep displacing each other.
    const fairCount = Math.max(this.subscribers.size / 2, (channels.get(workspaceId)?.recipients.size ?? 0) + 1);
    for (const { recipients } of channels.values()) {
      if (recipients.size <= fairCount) continue;
      const [oldest] = recipients;
      oldest?.close('draining', 'displaced');
      return true;
    }
    return false;
  }

  catchUp(subscriber: Subscriber, openingHead?: number): void {
    this.replayer.catchUp(subscriber, openingHead);
  }

  release(subscriber: Subscriber, reason: string): void {
    this.tail.leave(subscriber.channel, subscriber);
    this.subscribers.delete(subscriber);
    openStreams.set(this.subscribers.size);
    this.quota.leave(subscriber.credential.principal);
    closes.inc({ reason });
  }
}
