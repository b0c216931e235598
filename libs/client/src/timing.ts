import { RunfeedError } from './errors.js';

/** A longer timer would fire at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const WIDEST_JITTER_MS = 15_000;

/** Never less than the server asked for, plus a random part that doubles with each failure in a row. */
export function backoffMs(failures: number, cause: unknown, leastMs: number): number {
  const askedMs = cause instanceof RunfeedError ? (cause.retry_after_seconds ?? 0) * 1000 : 0;
  return Math.max(leastMs, askedMs) + Math.random() * Math.min(WIDEST_JITTER_MS, 250 * 2 ** failures);
}

/** Ends early, without an error, when `signal` aborts. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = (): void => {
      clearTimeout(timer);
      forget();
      resolve();
    };
    const timer = setTimeout(wake, signal?.aborted ? 0 : Math.min(ms, LONGEST_TIMER_MS));
    const forget = (): void => signal?.removeEventListener('abort', wake);
    signal?.addEventListener('abort', wake);
  });
}

/** Aborts one request when its caller does, or when one step of it takes too long. Time between steps is free. */
export class Watchdog {
  readonly #controller = new AbortController();
  readonly signal: AbortSignal = this.#controller.signal;
  readonly #limitMs: number;
  readonly #caller?: AbortSignal;
  readonly #follow = (): void => this.#controller.abort(this.#caller?.reason);

  constructor(limitMs: number, caller?: AbortSignal) {
    this.#limitMs = Math.min(limitMs, LONGEST_TIMER_MS);
    this.#caller = caller;
    if (caller?.aborted) this.#follow();
    else caller?.addEventListener('abort', this.#follow);
  }

  /** Rejects on an abort even if `step` takes no notice of the signal, as a user's token function does not. */
  watch<T>(step: Promise<T>): Promise<T> {
    const { signal } = this;
    return new Promise((resolve, reject) => {
      const expire = (): void => this.#controller.abort(new Error(`Nothing came for ${this.#limitMs} ms.`));
      const timer = setTimeout(expire, this.#limitMs);
      const stop = (): void => {
        clearTimeout(timer);
        signal.removeEventListener('abort', fail);
      };
      const fail = (): void => {
        stop();
        reject(signal.reason);
      };
      signal.addEventListener('abort', fail);
      if (signal.aborted) fail();
      step.finally(stop).then(resolve, reject);
    });
  }

  /** Also closes the connection, if its body has not been read to the end. */
  release(): void {
    this.#caller?.removeEventListener('abort', this.#follow);
    this.#controller.abort();
  }
}
