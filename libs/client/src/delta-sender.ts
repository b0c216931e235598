import type { DeltaInput, DeltasStored, LIMITS } from './protocol.js';
import { hasStatus, invalidState, isTransient, queueFull, RunfeedError } from './errors.js';
import { PIECE_CHARACTERS, SentText } from './sent-text.js';
import { sleep } from './transport.js';
import type { PostOptions } from './writer.js';

const CHANNELS: typeof LIMITS.textChannels = 16;

/** A run accepts no more text than this, so there is no point in buffering more. */
const WAITING_CHARACTERS = 8 * 1024 * 1024;

/** A character takes at most six bytes in JSON, so these sizes keep items and bodies within their limits. */
const PIECES = new RegExp(`[^]{1,${PIECE_CHARACTERS}}`, 'gu');
const CHANNEL_CHARACTERS_PER_REQUEST = 65_536;
const REPEATS_PER_REQUEST = 32;

const CLOSING_MS = 2000;

/** It renews the run, and needs no Redis. */
const NO_TEXT: DeltaInput[] = [{ offset: 0, text: '' }];
/** Renewals share the lane of progress, which is narrow. */
const RENEWAL_LANE = 'progress';

interface TextChannel {
  /** The byte offset at which `waiting` starts. */
  offset: number;
  waiting: string;
  isRefused?: boolean;
}

type Post = (json: string, options: PostOptions) => Promise<DeltasStored | undefined>;

/**
 * Sends a run's text, with one request in flight at a time. Each says how much the server should have by now, so text that
 * Redis has lost is noticed and sent again. Text that is dropped leaves a gap in the offsets.
 */
export class DeltaSender {
  /** Whether some text did not reach the server. No gap shows that if it was the last. */
  hasLostText = false;
  readonly #post: Post;
  readonly #report: (error: unknown) => void;
  readonly #channels = new Map<string, TextChannel>();
  readonly #encoder = new TextEncoder();
  readonly #stopping = new AbortController();
  readonly #taken = new SentText();
  /** Deltas that go out again before any new text. */
  #repeats: DeltaInput[] = [];
  /** Aborts the request in flight, or its pause before a retry. */
  #attempt = new AbortController();
  #sent = Promise.resolve();
  #isScheduled = false;
  #isSending = false;
  #isSendingText = false;
  #isRenewalPending = false;
  #isRenewingAside = false;
  #isClosing = false;

  constructor(post: Post, report: (error: unknown) => void) {
    this.#post = post;
    this.#report = report;
  }

  get isStopped(): boolean {
    return this.#stopping.signal.aborted;
  }

  /** Queues text. Returns the promise of the send that this schedules, or nothing if it schedules none. */
  add(text: string, name: string): Promise<void> | undefined {
    if (typeof text !== 'string') throw new TypeError("A delta's text must be a string.");
    if (this.#isClosing) throw invalidState('A delta came after finish().');
    const channel = this.#channelOf(name);
    if (!text || channel.isRefused || this.isStopped) return undefined;
    if (channel.waiting.length > WAITING_CHARACTERS) {
      this.#take(channel, Infinity);
      this.hasLostText = true;
      this.#report(queueFull('Too much text was waiting for Runfeed, so some was not sent.'));
    }
    channel.waiting += text;
    return this.#schedule();
  }

  /** Tells the server that the run is alive. A send may be in a long pause, so beside one it makes a single attempt. */
  renew(): void {
    if (!this.#isSending) {
      this.#isRenewalPending = true;
      void this.#schedule();
    } else if (!this.#isRenewingAside) {
      this.#isRenewingAside = true;
      void this.#renewAlone(true).then(() => (this.#isRenewingAside = false));
    }
  }

  /**
   * Sends the remaining text but waits only briefly, since a run's outcome matters more than provisional text. With
   * `outlastsOutage`, the time in which Runfeed could not take the outcome either does not count.
   */
  async close(outlastsOutage: boolean): Promise<void> {
    this.#isClosing = true;
    this.#isRenewalPending = this.#taken.storedBytes > 0;
    if (!(await this.#sendBriefly()) && outlastsOutage) {
      await this.#renewAlone(false);
      this.#attempt.abort();
      this.#attempt = new AbortController();
      this.#isRenewalPending = this.#taken.storedBytes > 0;
      await this.#sendBriefly();
    }
    if (!this.isStopped && (this.#isSendingText || this.#hasUnsentText(0))) this.hasLostText = true;
    const detail = "Runfeed did not take the last of the run's text in time, so the run finished without it.";
    this.#stop(new RunfeedError(0, { code: 'unreachable', detail }));
  }

  #sendBriefly(): Promise<boolean> {
    void this.#schedule();
    return Promise.race([this.#sent.then(() => true), sleep(CLOSING_MS, this.#stopping.signal).then(() => false)]);
  }

  /** Its failure is left for the next send to find. */
  #renewAlone(once: boolean): Promise<unknown> {
    return this.#post(JSON.stringify(NO_TEXT), { signal: this.#stopping.signal, kind: RENEWAL_LANE, once }).catch(
      () => {},
    );
  }

  #stop(reason?: unknown): void {
    this.#stopping.abort(reason);
    this.#attempt.abort(reason);
  }

  #hasUnsentText(moreThan: number): boolean {
    return this.#repeats.length > 0 || [...this.#channels.values()].some(({ waiting }) => waiting.length > moreThan);
  }

  #channelOf(name: string): TextChannel {
    const known = this.#channels.get(name);
    if (known) return known;
    if (this.#channels.size === CHANNELS) throw new RangeError(`A run's text has at most ${CHANNELS} channels.`);
    const channel = { offset: 0, waiting: '' };
    this.#channels.set(name, channel);
    return channel;
  }

  #schedule(): Promise<void> | undefined {
    if (this.#isScheduled) return undefined;
    this.#isScheduled = true;
    return (this.#sent = this.#sent.then(() => this.#sendWaiting()));
  }

  async #sendWaiting(): Promise<void> {
    this.#isScheduled = false;
    this.#isSending = true;
    for (let isBehind = true; isBehind && !this.isStopped;) {
      isBehind = this.#hasUnsentText(CHANNEL_CHARACTERS_PER_REQUEST);
      let deltas = this.#repeats.splice(0, REPEATS_PER_REQUEST);
      if (deltas.length === 0)
        deltas = [...this.#channels].flatMap(([name, channel]) => this.#takeDeltas(name, channel));
      this.#isSendingText = deltas.length > 0;
      if (deltas.length === 0 && this.#isRenewalPending) deltas = NO_TEXT;
      this.#isRenewalPending = false;
      if (deltas.length > 0 && !(await this.#deliver(deltas))) break;
      isBehind ||= this.#repeats.length > 0;
    }
    this.#isSending = this.#isSendingText = false;
  }

  #takeDeltas(name: string, channel: TextChannel): DeltaInput[] {
    let { offset } = channel;
    const pieces = this.#take(channel, CHANNEL_CHARACTERS_PER_REQUEST).match(PIECES) ?? [];
    return pieces.map((text) => {
      const delta = { channel: name, offset, text };
      offset += this.#encoder.encode(text).length;
      return delta;
    });
  }

  /** Takes text from the buffer. It leaves the first half of a surrogate pair if the second may still arrive. */
  #take(channel: TextChannel, characters: number): string {
    let text = channel.waiting.slice(0, characters);
    const isLast = this.#isClosing && text.length === channel.waiting.length;
    if (!isLast && /[\ud800-\udbff]/.test(text.slice(-1))) text = text.slice(0, -1);
    channel.waiting = channel.waiting.slice(text.length);
    text = text.replace(/\p{Surrogate}/gu, '\uFFFD');
    channel.offset += this.#encoder.encode(text).length;
    return text;
  }

  /** Gives false in an outage. The deltas then wait for the next send. */
  async #deliver(deltas: DeltaInput[]): Promise<boolean> {
    const [{ signal }, texts] = [this.#attempt, deltas === NO_TEXT ? [] : deltas];
    const query = { stored_bytes: this.#taken.storedBytes || undefined };
    try {
      const kind = deltas === NO_TEXT ? RENEWAL_LANE : undefined;
      this.#taken.add(texts, (await this.#post(JSON.stringify(deltas), { signal, query, kind }))?.stored_bytes);
      return true;
    } catch (error) {
      if (error instanceof RunfeedError && error.code === 'text_lost') {
        this.#repeats = [...this.#taken.takeLost(error.stored_bytes ?? 0), ...texts, ...this.#repeats];
        return true;
      }
      if (!signal.aborted && !isTransient(error)) return this.#refused(texts, error).then(() => true);
      this.#repeats.unshift(...texts);
      if (!signal.aborted || (this.isStopped && texts.length > 0)) this.#report(error);
      return false;
    }
  }

  /** If the server refuses a text channel for its name or size, only that one stops sending. */
  async #refused(deltas: DeltaInput[], error: unknown): Promise<void> {
    const names = new Set(deltas.map((delta) => delta.channel));
    if (hasStatus(error, 400, 413)) {
      if (names.size > 1) {
        for (const name of names) await this.#deliver(deltas.filter((delta) => delta.channel === name));
        return;
      }
      for (const [name, channel] of this.#channels) {
        if (names.has(name)) Object.assign(channel, { isRefused: true, waiting: '' });
      }
      this.#repeats = this.#repeats.filter(({ channel }) => !names.has(channel));
    }
    this.hasLostText ||= deltas.length > 0;
    this.#report(error);
    if (hasStatus(error, 403, 404, 409)) this.#stop();
  }
}
