import type { Envelope, EventInput, LIMITS, SignalInput, StepInput } from './protocol.js';
import { DroppedWrites, pauseUnlessExiting } from './background.js';
import { hasStatus, isTransient, queueFull, reporter, type Report, type RunfeedError } from './errors.js';
import { Lane } from './lane.js';
import { lenientJson, withoutRefused } from './refused-fields.js';
import { activeTrace } from './trace.js';
import { backoffMs, sleep, type Transport } from './transport.js';
import type { Query, RunfeedOptions, RunToRecord } from './types.js';

export const MAX_QUEUED = 10_000;
const RETRY_MS = 60_000;
const BATCH_ITEMS: typeof LIMITS.batchItems = 1000;
const BATCH_BYTES = 8 * 1024 * 1024;
const QUEUE_BYTES = 8 * BATCH_BYTES;

/** The statuses with which one bad item can fail its whole batch. */
const ITEM_STATUSES = [400, 403, 404, 409, 413];

/** How many requests may be in flight for each kind of route. Live text never waits for that of other runs. */
const LANE_WIDTHS: Record<string, number> = { progress: 16, deltas: Infinity };
const LANE_WIDTH = 128;

interface Write {
  json: string;
  bytes: number;
  /** Its writer needs no envelope. */
  minimal?: boolean;
  resolve: (envelope: Envelope) => void;
  reject: (error: unknown) => void;
}

/** The writes for one route of one workspace. It has one request in flight at a time, which keeps them in order. */
interface RouteQueue {
  path: string;
  workspace?: string;
  waiting: Write[];
}

export interface PostOptions {
  signal?: AbortSignal;
  /** The lane, if not that of the route. */
  kind?: string;
  query?: Query;
  /** Makes one attempt only. */
  once?: boolean;
  /** Asks for an answer with no body. */
  minimal?: boolean;
}

/** What a client's writers share. */
interface Shared {
  lanes: Map<string, Lane>;
  dropped: DroppedWrites;
  /** When Runfeed last took a write. */
  answeredAt: number;
}

/** Batches writes without a timer: each request takes whatever was queued while the previous one was in flight. */
export class Writer {
  /** The writes that `flush` waits for. */
  readonly pending = new Pending();
  readonly #transport: Transport;
  readonly #options: RunfeedOptions;
  readonly #queues = new Map<string, RouteQueue>();
  readonly #encoder = new TextEncoder();
  readonly #shared: Shared;
  readonly #isBackground: boolean;
  /** A field that is at fault in one run tends to be so in all, so each is reported once. */
  readonly #report: Report;
  #queuedWrites = 0;
  #queuedBytes = 0;
  #keyPrefix?: string;
  #keysMade = 0;

  /** A writer that is made `beside` another writes in the background. `onTrackError` must not throw. */
  constructor(transport: Transport, options: RunfeedOptions, beside?: Writer) {
    this.#transport = transport;
    this.#options = options;
    this.#isBackground = beside !== undefined;
    this.#report = reporter((error) => options.onTrackError?.(error));
    const report = (workspace: string | undefined, count: number): Promise<unknown> =>
      this.post('/v1/usage/dropped', workspace, JSON.stringify({ count, idempotency_key: this.#newKey() }));
    this.#shared = beside ? beside.#shared : { lanes: new Map(), dropped: new DroppedWrites(report), answeredAt: 0 };
  }

  /** Returns a writer for the background, with a queue of its own and limits of its own on that. */
  background(maxQueued = this.#options.maxQueued): Writer {
    return new Writer(this.#transport, { ...this.#options, maxQueued }, this);
  }

  /** Whether its writes outlast any outage. */
  get isPatient(): boolean {
    return this.#isBackground && this.#options.retryForMs === undefined;
  }

  /** Counts a background write that was given up, unless Runfeed itself refused it and so knows of it. */
  noteDropped(workspace: string | undefined, cause: unknown): void {
    if (this.#isBackground && isTransient(cause)) this.#shared.dropped.add(workspace);
  }

  /** Waits for background writes, but no longer once Runfeed has taken none for a minute. Says whether they have settled. */
  async waitFor(writes: Promise<unknown>): Promise<boolean> {
    if (!this.isPatient) return writes.then(() => true);
    const settled = new AbortController();
    void writes.then(() => settled.abort());
    do await sleep(RETRY_MS, settled.signal);
    while (!settled.signal.aborted && performance.now() - this.#shared.answeredAt < RETRY_MS);
    return settled.signal.aborted;
  }

  /** Waits for the report of dropped writes that is under way, if any. */
  get reported(): Promise<void> {
    return this.#shared.dropped.reported;
  }

  write(
    path: string,
    workspace: string | undefined,
    item: RunToRecord | EventInput | StepInput | SignalInput,
    minimal?: boolean,
  ): Promise<Envelope> {
    // The item is serialized now, so that a later change to it cannot make a retry differ from the first attempt.
    const send = async (): Promise<Envelope> =>
      this.enqueue(
        path,
        workspace,
        (this.#mends(path) ? lenientJson : JSON.stringify)({
          ...item,
          idempotency_key: item.idempotency_key ?? this.#newKey(),
          traceparent: item.traceparent ?? activeTrace(),
        }),
        minimal,
      );
    return this.pending.add(send());
  }

  /** Queues an item without adding an idempotency key, so it must be safe to send twice. */
  async enqueue(path: string, workspace: string | undefined, json: string, minimal?: boolean): Promise<Envelope> {
    if (this.#queuedWrites >= (this.#options.maxQueued ?? MAX_QUEUED) || this.#queuedBytes >= QUEUE_BYTES) {
      const full = queueFull(
        'Too many writes are waiting for Runfeed, so this one was not sent. Await flush() now and then.',
      );
      this.noteDropped(workspace, full);
      throw full;
    }
    const bytes = this.#encoder.encode(json).length;
    const answer = new Promise<Envelope>((resolve, reject) => {
      this.#queueOf(path, workspace).waiting.push({ json, bytes, minimal, resolve, reject });
    });
    this.#queuedWrites++;
    this.#queuedBytes += bytes;
    try {
      return await answer;
    } catch (error) {
      this.noteDropped(workspace, error);
      throw error;
    } finally {
      this.#queuedWrites--;
      this.#queuedBytes -= bytes;
    }
  }

  /** Sends one body without queueing it, and retries while the failure is transient. */
  async post<T>(path: string, workspace: string | undefined, json: string, options: PostOptions = {}): Promise<T> {
    const { signal, kind = kindOf(path), query, once, minimal } = options;
    const headers = minimal ? { prefer: 'return=minimal' } : undefined;
    const { lanes } = this.#shared;
    const lane = lanes.get(kind) ?? new Lane(LANE_WIDTHS[kind] ?? LANE_WIDTH);
    lanes.set(kind, lane);
    const request = (): Promise<T> =>
      this.#transport.json({ method: 'POST', path, query: { workspace, ...query }, json, headers }, signal);
    const deadline = performance.now() + (once ? 0 : (this.#options.retryForMs ?? RETRY_MS));
    const isPatient = this.isPatient && !once;
    for (let failures = 0; ; failures++) {
      try {
        const answer = await lane.run(request, isPatient ? Infinity : deadline, signal);
        this.#shared.answeredAt = performance.now();
        this.#shared.dropped.report();
        return answer;
      } catch (error) {
        if (!isTransient(error)) throw error;
        const pauseMs = backoffMs(failures, error, 50);
        if (performance.now() + pauseMs <= deadline) await sleep(pauseMs, signal);
        // A 500 may be caused by the write itself, which would then hold up its queue for ever.
        else if (!isPatient || hasStatus(error, 500) || !(await pauseUnlessExiting(pauseMs, signal))) throw error;
        if (signal?.aborted) throw error;
      }
    }
  }

  /** Whether a refused write to this route is sent again without the fields that were at fault. */
  #mends(path: string): boolean {
    return this.#isBackground && path === '/v1/runs';
  }

  /** This avoids `crypto.randomUUID`, which is missing on pages that are served over plain HTTP. */
  #newKey(): string {
    this.#keyPrefix ??= crypto.getRandomValues(new Uint32Array(4)).join('-');
    return `${this.#keyPrefix}.${this.#keysMade++}`;
  }

  #queueOf(path: string, workspace: string | undefined): RouteQueue {
    const name = JSON.stringify([path, workspace]);
    const busy = this.#queues.get(name);
    if (busy) return busy;
    const queue: RouteQueue = { path, workspace, waiting: [] };
    this.#queues.set(name, queue);
    // The route for signals takes no arrays.
    const most = kindOf(path) === 'signals' ? 1 : BATCH_ITEMS;
    const drain = async (): Promise<void> => {
      while (queue.waiting.length > 0) await this.#deliver(queue, takeBatch(queue.waiting, most));
      this.#queues.delete(name);
    };
    queueMicrotask(() => void drain());
    return queue;
  }

  /** A batch commits as a whole, so a refused batch is split in half until each bad item fails on its own. */
  async #deliver(queue: RouteQueue, batch: Write[]): Promise<void> {
    try {
      const items = batch.map((write) => write.json).join();
      // A single item is sent as an object, so that its error does not mention a batch that the caller never made.
      const json = batch.length > 1 ? `[${items}]` : items;
      const minimal = batch.every((write) => write.minimal);
      const envelopes = [await this.post<Envelope | Envelope[]>(queue.path, queue.workspace, json, { minimal })].flat();
      batch.forEach((write, index) => write.resolve(envelopes[index] as Envelope));
    } catch (error) {
      const mayBeOneItem = hasStatus(error, ...ITEM_STATUSES);
      if (mayBeOneItem && this.#mends(queue.path) && mend(batch, error)) {
        this.#report((error as RunfeedError).errors?.[0]?.field ?? '', error);
        await this.#deliver(queue, batch);
      } else if (mayBeOneItem && batch.length > 1) {
        const half = Math.ceil(batch.length / 2);
        await this.#deliver(queue, batch.slice(0, half));
        await this.#deliver(queue, batch.slice(half));
      } else for (const write of batch) write.reject(error);
    }
  }
}

const kindOf = (path: string): string => path.slice(path.lastIndexOf('/') + 1);

/** Takes the refused fields out of the batch's runs, and says whether any run has changed. */
function mend(batch: Write[], refusal: unknown): boolean {
  const changed = batch.filter((write, index) => {
    const { json } = write;
    write.json = withoutRefused(json, refusal, batch.length > 1 ? index : undefined);
    return write.json !== json;
  });
  return changed.length > 0;
}

/** Takes at least one write, however large, and leaves it to the server to refuse it. */
function takeBatch(waiting: Write[], most: number): Write[] {
  let [count, bodyBytes] = [0, 1];
  for (const { bytes } of waiting) {
    bodyBytes += bytes + 1;
    if (count === most || (count > 0 && bodyBytes > BATCH_BYTES)) break;
    count++;
  }
  return waiting.splice(0, count);
}

/** Tracks promises so that a caller can wait until all of them have settled. */
export class Pending {
  readonly #promises = new Set<Promise<unknown>>();

  add<T>(promise: Promise<T>): Promise<T> {
    this.#promises.add(promise);
    // The caller gets a promise of its own, so that a failure which it ignores is still an unhandled rejection.
    // That promise settles before `settled` does, which would not be so if this used `finally`.
    return promise.then(
      (value) => {
        this.#promises.delete(promise);
        return value;
      },
      (error: unknown) => {
        this.#promises.delete(promise);
        throw error;
      },
    );
  }

  /** Waits for the promises that have been added so far. */
  async settled(): Promise<void> {
    await Promise.allSettled(this.#promises);
  }
}
