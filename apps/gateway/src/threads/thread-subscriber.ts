import type { FeedEvent } from '#log';
import { isPassing, LIMITS, showsContent, type Envelope, type ThreadFrames } from '#protocol';
import { log } from '#runtime';
import type { SignalListener, TextPiece } from '#streams';
import { Subscriber, type EndReason } from '../fanout/subscriber.js';
import { namedFrame, Payload } from '../wire/frames.js';
import { RunFollower, type FollowerHost, type RunPlace } from './run-follower.js';
import type { RunReads } from './run-reads.js';
import { TextOrder } from './text-order.js';

const MAX_QUEUED_CHARACTERS = 48 * 1024 * 1024;

/** A flush with nothing to write this soon after the last was asked for by a frame that has already gone. */
const MIN_HEARTBEAT_MS = 100;

/** Beyond this, runs that are over are forgotten, and their late native frames are not sent. */
const MAX_FOLLOWED_RUNS = 1000;

export const FRAME_NAMES = new Map<string, keyof ThreadFrames>(
  Object.entries({
    'run.started': 'run',
    'run.step': 'step',
    app: 'app',
    'run.finished': 'done',
    'query.run': 'done',
    canonical: 'canonical',
    'canonical.complete': 'canonical-complete',
  } satisfies Partial<Record<Envelope['type'], keyof ThreadFrames>>),
);

export interface ThreadContext {
  reads: RunReads;
  /** As of the snapshot. */
  places: RunPlace[];
  onClose: (subscriber: ThreadSubscriber) => void;
}

/**
 * A thread's or a run's stream. It follows only runs that its view has shown it, in the snapshot or the log, so a signal
 * of any other run finds nobody. It has no cursor to resume from, so it queues for a slow reader, up to a limit.
 */
export class ThreadSubscriber extends Subscriber implements SignalListener, FollowerHost {
  readonly reads: RunReads;
  private readonly onClose: ThreadContext['onClose'];
  private readonly followers = new Map<string, RunFollower>();
  /** The log's events, which wait here while a run is being settled. */
  private readonly inbox: FeedEvent[] = [];
  private settling = false;
  private queue: string[] = [];
  private queuedCharacters = 0;

  constructor({ reads, places, onClose }: ThreadContext, ...parts: ConstructorParameters<typeof Subscriber>) {
    super(...parts);
    this.reads = reads;
    this.onClose = onClose;
    for (const place of places) this.follow(place);
  }

  get closed(): boolean {
    return this.state === 'closed';
  }

  override get congested(): boolean {
    return false;
  }

  textAppended(runId: string, pieces: TextPiece[]): void {
    this.followers.get(runId)?.takeText(pieces);
  }

  framesStored(runId: string): void {
    this.followers.get(runId)?.pollFrames();
  }

  subscribed(): void {
    for (const follower of this.followers.values()) if (follower.place.running) follower.catchUp();
  }

  pollFrames(): void {
    for (const follower of this.followers.values()) if (follower.place.running) follower.pollFrames();
  }

  send(name: keyof ThreadFrames, json: string): void {
    if (this.closed) return;
    this.queue.push(namedFrame(name, json));
    this.queuedCharacters += json.length;
    this.requestFlush();
  }

  textWentStale(): void {
    this.close('stale');
  }

  readonly readFailed = (error: unknown): void => {
    if (isPassing(error) || this.closed) return;
    log.error({ err: error, workspace: this.channel.workspaceId }, 'A run cannot be followed, so its stream is closed');
    this.close('unavailable');
  };

  override drained(): void {
    super.drained();
    if (this.queue.length > 0) this.requestFlush();
  }

  protected override get frameId(): undefined {
    return undefined;
  }

  protected override write(events: readonly FeedEvent[]): void {
    for (const event of events) {
      this.inbox.push(event);
      this.queuedCharacters += event.bytes;
    }
    if (!this.settling) void this.sendInbox();
  }

  protected override completeFlush(_eventsWritten: number, now: number): void {
    const { queue, inbox, connection } = this;
    const waiting = inbox.length + (connection.blocked ? queue.length : 0);
    if (waiting >= LIMITS.queuedFrames || this.queuedCharacters > MAX_QUEUED_CHARACTERS) return this.close('too_slow');
    if (connection.blocked) return;
    if (queue.length > 0) {
      connection.write(new Payload(queue.join('')));
      this.queue = [];
      this.queuedCharacters = inbox.reduce((sum, event) => sum + event.bytes, 0);
      this.wroteAt = now;
    } else if (now - this.wroteAt >= MIN_HEARTBEAT_MS) super.completeFlush(0, now);
  }

  protected override finish(reason: EndReason): void {
    super.finish(reason);
    this.queue = [];
    this.inbox.length = 0;
    this.onClose(this);
  }

  private async sendInbox(): Promise<void> {
    for (let event; (event = this.inbox.shift());) {
      const { facets } = event;
      const name = FRAME_NAMES.get(facets.type);
      const follower = this.followers.get(facets.run_id ?? '');
      if (follower && (name === 'done' || name === 'canonical-complete')) await this.settle(follower);
      this.queuedCharacters -= event.bytes;
      if (name) this.send(name, event.envelope);

      const running = name === 'run';
      if (follower || !facets.run_id || !(running || name === 'done') || !showsContent(this.view, facets)) continue;
      const fresh = this.follow({ runId: facets.run_id, running, text: new TextOrder(), frameCount: 0 });
      // Its first signals may have come before the log said that this stream may see it.
      if (running) fresh.catchUp();
    }
  }

  private async settle(follower: RunFollower): Promise<void> {
    this.settling = true;
    await follower.settle().catch((error: unknown) => {
      this.readFailed(error);
      this.close('unavailable');
    });
    this.settling = false;
  }

  private follow(place: RunPlace): RunFollower {
    for (const [runId, old] of this.followers) {
      if (this.followers.size < MAX_FOLLOWED_RUNS) break;
      if (!old.place.running) this.followers.delete(runId);
    }
    const follower = new RunFollower(place, this);
    this.followers.set(place.runId, follower);
    return follower;
  }
}
