import type { FeedEvent } from '#log';
import { deliveries, deliverySeconds } from '../metrics.js';

/** The event loop runs between slices, so that new events and connections need not wait for a whole pass. */
const SOCKETS_PER_SLICE = 256;
const BYTES_PER_SLICE = 4 * 1024 * 1024;

const MIN_REST_MS = 2;
const MAX_REST_MS = 50;

let due: (() => void)[] = [];

/** Works like `setImmediate`, with one timer for all the channels that a tick has moved. */
function soon(step: () => void): void {
  if (due.push(step) > 1) return;
  setImmediate(() => {
    const steps = due;
    due = [];
    for (const each of steps) each();
  });
}

export interface Flushable {
  /** Roughly how many bytes the next flush will write. */
  readonly bytesToWrite: number;
  readonly oldestPending: FeedEvent | undefined;
  /** Returns the number of events written. */
  flush(now: number): number;
}

/**
 * Flushes the SSE streams that have events pending, in passes. A stream gets all its pending events in one write, so
 * the cost of an event falls as the rate rises. A single event goes out at once, and a pass waits only if the previous
 * one was long. Each channel has its own flusher, so the slices of different workspaces alternate.
 */
export class Flusher {
  private pending: Flushable[] = [];
  private pass: Flushable[] = [];
  private done = 0;
  private passStartedAt = 0;
  private scheduled = false;

  add(stream: Flushable): void {
    this.pending.push(stream);
    if (this.scheduled) return;
    this.scheduled = true;
    soon(this.startPass);
  }

  private readonly startPass = (): void => {
    this.pass = this.pending;
    this.pending = [];
    this.done = 0;
    this.passStartedAt = performance.now();
    this.writeSlice();
  };

  private readonly writeSlice = (): void => {
    const { pass } = this;
    const now = Date.now();
    const end = Math.min(this.done + SOCKETS_PER_SLICE, pass.length);
    let slowest: FeedEvent | undefined;
    let events = 0;
    for (let bytes = 0; this.done < end && bytes < BYTES_PER_SLICE; this.done++) {
      const stream = pass[this.done] as Flushable;
      slowest = stream.oldestPending;
      bytes += stream.bytesToWrite;
      events += stream.flush(now);
    }
    deliveries.inc(events);
    if (this.done < pass.length) return soon(this.writeSlice);

    if (slowest) deliverySeconds.observe((Date.now() - Date.parse(slowest.committedAt)) / 1000);
    this.pass = [];
    this.scheduled = this.pending.length > 0;
    if (!this.scheduled) return;
    const rest = Math.min(performance.now() - this.passStartedAt, MAX_REST_MS);
    if (rest < MIN_REST_MS) soon(this.startPass);
    else setTimeout(this.startPass, rest);
  };
}
