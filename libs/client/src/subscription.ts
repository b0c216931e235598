import type { Envelope, EventPage } from '#protocol';
import { isPassing, RunfeedError, unexpected } from './errors.js';
import { FrameParser, type Frame } from './sse.js';
import { backoffMs, sleep, Watchdog } from './timing.js';
import type { Transport } from './transport.js';
import type { ConnectionState, Query, SubscribeOptions } from './types.js';

/**
 * A feed that outlives its connections. It connects when a loop first asks for an event, and reads the network only
 * while the loop waits for one, so a slow loop slows the server down and nothing piles up here.
 */
export class Subscription implements AsyncIterable<Envelope> {
  readonly #transport: Transport;
  readonly #options: SubscribeOptions;
  readonly #filters: Query;
  readonly #closing = new AbortController();
  readonly #events = this.#follow();
  #cursor?: number;
  #state?: ConnectionState;
  #failures = 0;
  #retryMs = 250;

  constructor(transport: Transport, workspace: string | undefined, options: SubscribeOptions) {
    const { after_seq, last: _last, signal: _signal, onState: _onState, stallMs: _stallMs, ...filters } = options;
    this.#transport = transport;
    this.#options = options;
    this.#filters = { workspace, ...filters };
    // `after_seq: 0` is no cursor: it means the oldest event kept, and the server says which that is.
    this.#cursor = after_seq === 0 ? undefined : after_seq;
  }

  /** Every matching event up to here has been handed to the loop. Pass it as `after_seq` to go on later. */
  get cursor(): number | undefined {
    return this.#cursor;
  }

  /** Ends the loop without an error. */
  readonly close = (): void => {
    this.#options.signal?.removeEventListener('abort', this.close);
    this.#closing.abort();
    this.#enter('closed');
  };

  [Symbol.asyncIterator](): AsyncGenerator<Envelope, void> {
    return this.#events;
  }

  get #closed(): boolean {
    return this.#closing.signal.aborted;
  }

  async *#follow(): AsyncGenerator<Envelope, void> {
    const { signal, last } = this.#options;
    let owesHistory = last !== undefined;
    try {
      if (signal?.aborted) return;
      signal?.addEventListener('abort', this.close);
      this.#enter('connecting');
      while (!this.#closed) {
        let cause: unknown;
        try {
          if (owesHistory) yield* this.#history();
          owesHistory = false;
          if (!this.#closed && (yield* this.#stream()) === 'token_expired') {
            this.#transport.expireToken();
            this.#retryMs = 0;
          }
        } catch (error) {
          if (this.#closed) return;
          if (!isPassing(error)) throw error;
          cause = error;
        }
        this.#enter('reconnecting', cause);
        await sleep(backoffMs(this.#failures++, cause, this.#retryMs), this.#closing.signal);
      }
    } finally {
      this.close();
    }
  }

  async *#history(): AsyncGenerator<Envelope, void> {
    const { last, after_seq } = this.#options;
    const call = { method: 'GET', path: '/v1/events', query: { ...this.#filters, last, after_seq } };
    const page = await this.#transport.json<EventPage>(call, this.#closing.signal);
    this.#enter('replaying');
    for (const event of page.events) {
      if (this.#closed) return;
      this.#cursor = event.position ?? event.seq;
      yield event;
    }
    this.#cursor = page.resume_seq;
  }

  /** Gives the events of one connection, and then the code that the server closed it with, if any. */
  async *#stream(): AsyncGenerator<Envelope, string | undefined> {
    for await (const frames of this.#connect()) {
      for (const { id, event, data, retry } of frames) {
        if (this.#closed) return undefined;
        const envelope = data && !event ? (JSON.parse(data) as Envelope) : undefined;
        this.#retryMs = retry ?? this.#retryMs;
        if (id) this.#cursor = Number(id);
        if (envelope) yield envelope;
        else if (event === 'welcome') this.#enter('replaying');
        else if (event === 'replay_complete') this.#enter('live');
        else if (event === 'close') return (JSON.parse(data ?? '{}') as { code?: string }).code;
        // A deferral is a 200 too, so only progress ends a row of failures.
        if (envelope || event === 'replay_complete') this.#failures = 0;
      }
    }
    return undefined;
  }

  async *#connect(): AsyncGenerator<Frame[], void> {
    const { stallMs = 45_000, after_seq } = this.#options;
    const start = this.#cursor === undefined ? { after_seq } : { last_event_id: this.#cursor };
    const call = { method: 'GET', path: '/events', query: { ...this.#filters, ...start, control: true } };
    const watchdog = new Watchdog(stallMs, this.#closing.signal);
    try {
      const response = await this.#transport.open(call, watchdog);
      if (!response.body || !response.headers.get('content-type')?.startsWith('text/event-stream')) {
        throw new RunfeedError(response.status, unexpected(response));
      }
      const reader = (response.body as ReadableStream<Uint8Array>).getReader();
      const parser = new FrameParser();
      for (;;) {
        const chunk = await watchdog.watch(reader.read());
        if (chunk.done) return;
        yield parser.push(chunk.value);
      }
    } catch (error) {
      throw this.#transport.failure(call.path, error);
    } finally {
      watchdog.release();
    }
  }

  #enter(state: ConnectionState, cause?: unknown): void {
    if (this.#state === state || this.#state === 'closed') return;
    this.#state = state;
    this.#options.onState?.(state, cause);
  }
}
