import type { Envelope, LIMITS } from '#protocol';
import { isPassing, RunfeedError } from './errors.js';
import { backoffMs, sleep } from './timing.js';
import type { Transport } from './transport.js';
import type { RunfeedOptions } from './types.js';

const BATCH_ITEMS: typeof LIMITS.batchItems = 1000;
const BATCH_BYTES = 8 * 1024 * 1024;
const QUEUE_BYTES = 8 * BATCH_BYTES;

/** The refusals that one item can bring on its whole batch. */
const ITEM_STATUSES = [400, 403, 404, 409, 413];

interface Write {
  json: string;
  bytes: number;
  resolve: (envelope: Envelope) => void;
  reject: (error: unknown) => void;
}

/** One route of one workspace. It has one request in flight, which keeps its writes in order. */
interface Lane {
  path: string;
  workspace?: string;
  waiting: Write[];
}

/** Batches with no timer: a request takes whatever has queued up while the one before it was under way. */
export class Writer {
  readonly #transport: Transport;
  readonly #options: RunfeedOptions;
  readonly #lanes = new Map<string, Lane>();
  readonly #unanswered = new Set<Promise<Envelope>>();
  readonly #encoder = new TextEncoder();
  #queuedBytes = 0;
  #keyPrefix?: string;
  #keysMade = 0;

  constructor(transport: Transport, options: RunfeedOptions) {
    this.#transport = transport;
    this.#options = options;
  }

  async write(
    path: string,
    workspace: string | undefined,
    item: { idempotency_key?: string | null },
  ): Promise<Envelope> {
    // Serialized now, so that a later change to the object cannot make a retry differ from the first attempt.
    const json = JSON.stringify({ ...item, idempotency_key: item.idempotency_key ?? this.#newKey() });
    const bytes = this.#encoder.encode(json).length;
    if (this.#unanswered.size >= (this.#options.maxQueued ?? 10_000) || this.#queuedBytes >= QUEUE_BYTES) {
      const detail = 'Too many writes are waiting for Runfeed, so this one was not sent. Await flush() now and then.';
      throw new RunfeedError(0, { code: 'queue_full', detail });
    }
    const answer = new Promise<Envelope>((resolve, reject) => {
      this.#laneOf(path, workspace).waiting.push({ json, bytes, resolve, reject });
    });
    this.#unanswered.add(answer);
    this.#queuedBytes += bytes;
    try {
      return await answer;
    } finally {
      this.#unanswered.delete(answer);
      this.#queuedBytes -= bytes;
    }
  }

  async flush(): Promise<void> {
    await Promise.allSettled(this.#unanswered);
  }

  /** `crypto.randomUUID` would do, but a page served over plain http lacks it. */
  #newKey(): string {
    this.#keyPrefix ??= crypto.getRandomValues(new Uint32Array(4)).join('-');
    return `${this.#keyPrefix}.${this.#keysMade++}`;
  }

  #laneOf(path: string, workspace: string | undefined): Lane {
    const name = JSON.stringify([path, workspace]);
    const busy = this.#lanes.get(name);
    if (busy) return busy;
    const lane: Lane = { path, workspace, waiting: [] };
    this.#lanes.set(name, lane);
    const drain = async (): Promise<void> => {
      while (lane.waiting.length > 0) await this.#deliver(lane, takeBatch(lane.waiting));
      this.#lanes.delete(name);
    };
    queueMicrotask(() => void drain());
    return lane;
  }

  /** A batch commits as a whole, so a refused one is halved until each bad item stands alone with its own error. */
  async #deliver(lane: Lane, batch: Write[]): Promise<void> {
    try {
      const envelopes = await this.#post(lane, batch);
      batch.forEach((write, index) => write.resolve(envelopes[index] as Envelope));
    } catch (error) {
      if (batch.length > 1 && error instanceof RunfeedError && ITEM_STATUSES.includes(error.status)) {
        const half = Math.ceil(batch.length / 2);
        await this.#deliver(lane, batch.slice(0, half));
        await this.#deliver(lane, batch.slice(half));
      } else for (const write of batch) write.reject(error);
    }
  }

  async #post({ path, workspace }: Lane, batch: Write[]): Promise<Envelope[]> {
    const items = batch.map((write) => write.json).join();
    // A lone item goes as an object, so that its error does not speak of a batch that the caller never made.
    const call = { method: 'POST', path, query: { workspace }, json: batch.length > 1 ? `[${items}]` : items };
    const deadline = performance.now() + (this.#options.retryForMs ?? 60_000);
    for (let failures = 0; ; failures++) {
      try {
        return [await this.#transport.json<Envelope | Envelope[]>(call)].flat();
      } catch (error) {
        const pauseMs = backoffMs(failures, error, 50);
        if (!isPassing(error) || performance.now() + pauseMs > deadline) throw error;
        await sleep(pauseMs);
      }
    }
  }
}

/** Takes at least one write, however large: the server is the one to refuse it. */
function takeBatch(waiting: Write[]): Write[] {
  let [count, bodyBytes] = [0, 1];
  for (const { bytes } of waiting) {
    bodyBytes += bytes + 1;
    if (count === BATCH_ITEMS || (count > 0 && bodyBytes > BATCH_BYTES)) break;
    count++;
  }
  return waiting.splice(0, count);
}
