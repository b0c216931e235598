import { refusalOf, RunfeedError, unexpected, unreachable } from './errors.js';
import type { Query, RunfeedOptions } from './types.js';

interface Call {
  method: string;
  path: string;
  query?: Query;
  json?: string;
  accept?: string;
  headers?: Record<string, string>;
  /** Adds the reply's `ETag` to it, as `etag`. */
  takesEtag?: boolean;
  /** How long the server is asked to hold the request. The time limit grows by this. */
  waitMs?: number;
}

/** Makes authenticated HTTP requests, and turns every failure into a `RunfeedError`. */
export class Transport {
  readonly #options: RunfeedOptions;
  readonly #coreUrl: string;
  readonly #gatewayUrl: string;
  /** All requests share this promise, so that a refresh calls the token function only once. */
  #credential?: Promise<string | undefined>;

  constructor(options: RunfeedOptions) {
    if (options.key && options.token) throw new TypeError('Give Runfeed a key or a token, not both.');
    this.#options = options;
    this.#coreUrl = baseUrl(options.url, 'url');
    this.#gatewayUrl = baseUrl(options.gatewayUrl ?? options.url, 'gatewayUrl');
  }

  async json<T>(call: Call, signal?: AbortSignal): Promise<T> {
    const watchdog = new Watchdog((this.#options.timeoutMs ?? 30_000) + (call.waitMs ?? 0), signal);
    try {
      const response = await this.open(call, watchdog);
      const isJson = response.headers.get('content-type')?.includes('json');
      const isEmpty = response.status === 202 || (response.status === 201 && call.headers?.prefer);
      if (response.status === 204 || (isEmpty && !isJson)) return undefined as T;
      if (!isJson) throw new RunfeedError(response.status, unexpected(response));
      const reply = (await watchdog.watch(response.json())) as T;
      return call.takesEtag ? { ...reply, etag: etagOf(response) } : reply;
    } catch (error) {
      if (signal?.aborted) throw signal.reason;
      throw this.failure(call.path, error);
    } finally {
      watchdog.release();
    }
  }

  /** Works like `open`, but has no time limit. */
  response(call: Call, signal?: AbortSignal): Promise<Response> {
    return this.open(call, new Watchdog(Infinity, signal)).catch((error: unknown) => {
      throw signal?.aborted ? signal.reason : this.failure(call.path, error);
    });
  }

  /** Returns a successful response with its body unread. After a 401 it retries once, if it can get a new token. */
  async open({ method, path, query = {}, json, accept, headers: given }: Call, watchdog: Watchdog): Promise<Response> {
    const { fetch: send = fetch, token } = this.#options;
    const url = this.#baseOf(path) + path + queryString(query, path.includes('?') ? '&' : '?');
    for (let mayRefresh = typeof token === 'function'; ; mayRefresh = false) {
      const credential = (this.#credential ??= this.#obtainCredential());
      const secret = await watchdog.watch(credential).catch((error: unknown) => {
        this.#forget(credential);
        throw error;
      });
      const headers: Record<string, string> = { ...given, ...(accept && { accept }) };
      if (secret) headers.authorization = `Bearer ${secret}`;
      if (json !== undefined) headers['content-type'] = 'application/json';
      // Without `no-store`, a browser's cache makes a second stream of the same URL wait for the first.
      const init = { method, headers, body: json, signal: watchdog.signal, cache: 'no-store' as const };
      const response = await watchdog.watch(send(url, init));
      if (response.ok) return response;
      const refusal = await watchdog.watch(refusalOf(response));
      if (refusal.status === 401) this.#forget(credential);
      if (refusal.status !== 401 || !mayRefresh) throw refusal;
    }
  }

  /** Makes the next request ask for a new token. */
  expireToken(): void {
    this.#credential = undefined;
  }

  failure(path: string, error: unknown): RunfeedError {
    return error instanceof RunfeedError ? error : unreachable(this.#baseOf(path), error);
  }

  #baseOf(path: string): string {
    return path.startsWith('/events') ? this.#gatewayUrl : this.#coreUrl;
  }

  #forget(credential: Promise<string | undefined>): void {
    if (this.#credential === credential) this.expireToken();
  }

  async #obtainCredential(): Promise<string | undefined> {
    const { key, token } = this.#options;
    let secret: unknown;
    try {
      secret = typeof token === 'function' ? await token() : token || key;
    } catch (cause) {
      if (cause instanceof RunfeedError) throw cause;
      const detail = 'The token function failed. See the cause of this error.';
      throw new RunfeedError(0, { code: 'unreachable', detail }, { cause });
    }
    if (secret === undefined) return undefined;
    // A function that fetches its token may well return a proxy's error page, or a whole JSON reply. Its next call may work.
    if (typeof token === 'function' && !(typeof secret === 'string' && /^(?![<{["])[!-~]+$/.test(secret.trim()))) {
      const detail =
        'The token function gave something that is not a token. Check the status of the answer that it reads.';
      throw new RunfeedError(0, { code: 'unreachable', detail });
    }
    // `fetch` would reject an invalid header with an error that quotes the secret, so it is checked here.
    if (typeof secret === 'string' && /^[ -~]*$/.test(secret.trim())) return secret.trim();
    const detail = 'The key or token must be a string of printable ASCII. Check that it was copied whole.';
    throw new RunfeedError(401, { code: 'unauthorized', detail });
  }
}

/** A proxy that compresses a reply marks its ETag as weak. */
const etagOf = ({ headers }: Response): string | undefined => headers.get('etag')?.replace(/^W\/|"/g, '');

function baseUrl(text: string | undefined, option: string): string {
  const page = (globalThis as { location?: { href: string } }).location?.href;
  try {
    const url = new URL(text === '' ? '/' : (text ?? 'missing:'), page);
    if (/^https?:$/.test(url.protocol)) return url.origin + url.pathname.replace(/\/$/, '');
  } catch {
    // The parser's own error does not say which option is wrong.
  }
  throw new TypeError(`Runfeed's ${option} must be an http or https URL, such as http://127.0.0.1:8080.`);
}

function queryString(query: Query, separator: string): string {
  const parameters = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value === undefined || value === null) continue;
    const values = [value].flat();
    // An empty list is sent for the server to refuse. Omitting it would widen the feed to all events.
    const isLiteral = Array.isArray(value) && !name.endsWith('[]') && values.some((each) => String(each).includes(','));
    for (const each of values.length > 0 ? values : [''])
      parameters.append(isLiteral ? `${name}[]` : name, String(each));
  }
  const text = parameters.toString();
  return text && separator + text;
}

/** `setTimeout` fires at once if its delay is longer than this. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const WIDEST_JITTER_MS = 15_000;

/** Waits at least as long as the server asked, plus a random part that doubles with each consecutive failure. */
export function backoffMs(failures: number, cause: unknown, leastMs: number): number {
  const askedMs = cause instanceof RunfeedError ? (cause.retry_after_seconds ?? 0) * 1000 : 0;
  return Math.max(leastMs, askedMs) + Math.random() * Math.min(WIDEST_JITTER_MS, 250 * 2 ** failures);
}

/** Ends early, without an error, when `signal` aborts. Without `ref` it does not keep the process alive. */
export function sleep(ms: number, signal?: AbortSignal, { ref = true } = {}): Promise<void> {
  return new Promise((resolve) => {
    const wake = (): void => {
      clearTimeout(timer);
      forget();
      resolve();
    };
    const timer = setTimeout(wake, signal?.aborted ? 0 : Math.min(ms, LONGEST_TIMER_MS));
    if (!ref) (timer as { unref?: () => void }).unref?.();
    const forget = (): void => signal?.removeEventListener('abort', wake);
    signal?.addEventListener('abort', wake);
  });
}

/** Aborts a request when its caller aborts or one step takes too long. Time between steps is not counted. */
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

  /** Rejects on an abort even if `step` ignores the signal, as a user's token function does. */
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
