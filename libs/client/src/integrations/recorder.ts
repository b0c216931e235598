import type { LIMITS } from '../protocol.js';
import { RunfeedError } from '../errors.js';
import { cut, describeFailure, ERROR_CHARACTERS } from '../failure-text.js';
import { lenientJson } from '../refused-fields.js';
import { Runfeed } from '../runfeed.js';
import { sleep } from '../transport.js';
import type { RunfeedOptions, RunFields } from '../types.js';

/** The options of a new client, or a client to share. */
export type RecorderOptions = (RunfeedOptions | ({ runfeed: Runfeed } & Pick<RunfeedOptions, 'onTrackError'>)) & {
  /** How long a shutdown waits for the runs that are not yet sent. 2,000 by default. */
  shutdownMs?: number;
};

export type ExtraFields = Pick<RunFields, 'name' | 'kind' | 'key_name' | 'visible_to' | 'labels' | 'thread_id'>;

const NAME_CHARACTERS: typeof LIMITS.nameCharacters = 200;
const WARNING_INTERVAL_MS = 60_000;

/** Makes text fit for a run's name. */
export const nameOf = (text: string): string => cut(text, NAME_CHARACTERS);

/** A number beyond 2^53 has lost digits and could name another customer, so it stays a number, which Runfeed refuses. */
const isExactAsText = (value: unknown): boolean =>
  typeof value === 'boolean' || (typeof value === 'number' && Math.abs(value) <= Number.MAX_SAFE_INTEGER);

/** Each of these fields is text. One that is null is left out, so that it does not replace a default. */
function plainFields(given: ExtraFields): ExtraFields {
  if (typeof given !== 'object') throw new TypeError("Runfeed's option fields must give an object.");
  const { name, kind, key_name, visible_to, labels, thread_id, ...rest } = given;
  const json = lenientJson({ name, kind, key_name, visible_to, labels, thread_id });
  const fields = JSON.parse(json, (_key, value: unknown): unknown => {
    if (Array.isArray(value)) return value.filter((subject) => subject !== undefined);
    return isExactAsText(value) ? String(value) : (value ?? undefined);
  }) as ExtraFields;
  if (typeof fields.name === 'string' && fields.name) fields.name = nameOf(fields.name);
  else delete fields.name;
  return { ...(JSON.parse(lenientJson(rest)) as object), ...fields };
}

/** An integration's client, with what keeps Runfeed's failures and the user's callbacks away from the user's work. */
export class Recorder {
  readonly runfeed: Runfeed;
  readonly #options: RecorderOptions;
  readonly #work = new Set<Promise<unknown>>();
  readonly #closing = new AbortController();
  /** Aborts once a shutdown has stopped waiting. */
  readonly closed: AbortSignal = this.#closing.signal;
  /** Each aborts a request that is still unanswered. */
  readonly #calls = new Set<() => void>();
  #warnedAt = -Infinity;
  #unwarned = 0;

  constructor(options: RecorderOptions) {
    this.#options = options;
    this.runfeed =
      'runfeed' in options
        ? options.runfeed
        : new Runfeed({ ...options, onTrackError: this.report, fetch: this.#closable(options.fetch) });
  }

  /** Never throws. Without a handler it warns once a minute, since in an outage every run fails. */
  readonly report = (error: unknown): void => {
    try {
      const { onTrackError } = this.#options;
      if (onTrackError) return void Promise.resolve(onTrackError(error)).catch(() => {});
      if (performance.now() - this.#warnedAt < WARNING_INTERVAL_MS) {
        this.#unwarned++;
        return;
      }
      const more = this.#unwarned > 0 ? ` (and ${this.#unwarned} more since the last warning)` : '';
      [this.#warnedAt, this.#unwarned] = [performance.now(), 0];
      console.warn(`Runfeed could not record a run in full${more}:`, describeFailure(error, ERROR_CHARACTERS));
    } catch {
      // An error in the handler must not reach the user's work either.
    }
  };

  /** Calls a user's callback. If it throws, that is reported and the result is `undefined`. */
  guard<T>(callback: () => T): T | undefined {
    try {
      const result = callback();
      if (!(result instanceof Promise)) return result;
      result.catch(this.report);
      throw new TypeError("A callback in Runfeed's options returned a promise. It must not be async.");
    } catch (error) {
      this.report(error);
      return undefined;
    }
  }

  /** Calls a user's `fields`, and gives a plain copy. The client leaves out whatever Runfeed refuses of that. */
  fields(callback: () => ExtraFields | undefined): ExtraFields {
    const given = this.guard(callback);
    return (given && this.guard(() => plainFields(given))) || {};
  }

  /** Lets work go on in the background. A shutdown or a `flush` waits for it, and its failure is reported. */
  background(work: Promise<unknown>): void {
    const reported = work.catch(this.report).finally(() => this.#work.delete(reported));
    this.#work.add(reported);
    this.runfeed.includeInFlush(reported);
  }

  /** Waits briefly for what is unsent, and then gives it up. */
  async close(): Promise<void> {
    const flush = async (): Promise<void> => {
      // Work in the background may start more.
      while (this.#work.size > 0) await Promise.all(this.#work);
      await this.runfeed.flush();
    };
    await Promise.race([flush(), sleep(this.#options.shutdownMs ?? 2000, this.closed)]);
    // A status in the 400s is not retried.
    const detail = 'The app has shut down, so this was not sent to Runfeed.';
    this.#closing.abort(new RunfeedError(499, { code: 'unreachable', detail }));
    for (const abort of this.#calls) abort();
  }

  /** Without this, a client's open requests and its retries would keep the process alive after the shutdown. */
  #closable(send: typeof fetch | undefined): typeof fetch {
    return (url, init) => {
      const signal = init?.signal;
      // A read that is cut off, such as that of the stream of cancels, has lost nothing and is not worth a report.
      const reason = (): unknown => (init?.method === 'GET' ? new Error('The app has shut down.') : this.closed.reason);
      if (signal?.aborted) return Promise.reject(signal.reason);
      if (this.closed.aborted) return Promise.reject(reason());
      const call = new AbortController();
      signal?.addEventListener('abort', () => call.abort(signal.reason));
      const abort = (): void => call.abort(reason());
      this.#calls.add(abort);
      const response = (send ?? fetch)(url, { ...init, signal: call.signal });
      // A stream is its reader's to close, so only a call that is still unanswered is cut.
      return response.finally(() => this.#calls.delete(abort));
    };
  }
}
