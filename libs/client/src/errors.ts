import type { FieldError, ProblemCode, ProblemExtras } from './protocol.js';

/** An error code comes from the server or from this client. A later server may add new ones. */
type ErrorCode = ProblemCode | 'unreachable' | 'unexpected_response' | 'queue_full' | (string & {});

type ProblemBody = ProblemExtras & { code: ErrorCode; detail: string };

export class RunfeedError extends Error {
  override name = 'RunfeedError';
  /** The HTTP status, or 0 if there was no answer. */
  readonly status: number;
  readonly code: ErrorCode;
  readonly detail: string;
  readonly errors?: FieldError[];
  /** The item of a batch that was refused. */
  readonly index?: number;
  readonly retry_after_seconds?: number;
  readonly stored_bytes?: number;

  constructor(status: number, problem: ProblemBody, options?: { cause?: unknown }) {
    super(problem.detail, options);
    this.status = status;
    this.code = problem.code;
    this.detail = problem.detail;
    this.errors = problem.errors;
    this.index = problem.index;
    this.stored_bytes = problem.stored_bytes;
    this.retry_after_seconds = problem.retry_after_seconds;
  }
}

/** The events after the cursor are gone. Reload your state, then subscribe anew. */
export class CursorExpiredError extends RunfeedError {
  override name = 'CursorExpiredError';
  readonly oldest_seq: number;
  readonly head_seq: number;
  /** Set if the database lost the cursor's own event. What you received after this one is gone. */
  readonly kept_through_seq?: number;

  constructor(status: number, problem: ProblemBody) {
    super(status, problem);
    this.oldest_seq = problem.oldest_seq ?? 0;
    this.head_seq = problem.head_seq ?? 0;
    this.kept_through_seq = problem.kept_through_seq;
  }
}

/** The reason of a run's `signal`. It has a `cause` if the run was found to be over, and no cancel was heard. */
export class RunCancelledError extends Error {
  override name = 'AbortError';
  /** The reason that came with the cancel. */
  readonly reason?: string;

  constructor(reason?: string, options?: { cause: unknown }) {
    super(options ? 'Runfeed has ended the run.' : `The run was cancelled${reason ? `: ${reason}` : '.'}`, options);
    this.reason = reason;
  }
}

export type Report = (call: string, error: unknown) => void;

/** Reports each kind of failure only once, because otherwise there could be a report for every token. */
export function reporter(onError: (error: unknown) => void): Report {
  let reported: Set<string> | undefined;
  return (call, error) => {
    const { code, name } = Object(error) as { code?: string; name?: string };
    const kind = `${call} ${code ?? name}`;
    if (reported?.has(kind)) return;
    (reported ??= new Set()).add(kind);
    onError(error);
  };
}

/** Wraps a user's error handler, so that an error in it does not reach the caller's work either. */
export function harmless<Given extends unknown[]>(handler: (...given: Given) => unknown): (...given: Given) => void {
  // A handler may be async, although its type does not say so.
  return (...given) => void (async () => handler(...given))().catch(() => {});
}

/** Whether the same request may succeed later. */
export function isTransient(error: unknown): boolean {
  return error instanceof RunfeedError && (error.status >= 500 || [0, 408, 429].includes(error.status));
}

export function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return error instanceof RunfeedError && statuses.includes(error.status);
}

export function queueFull(detail: string): RunfeedError {
  return new RunfeedError(0, { code: 'queue_full', detail });
}

export function invalidState(detail: string): RunfeedError {
  return new RunfeedError(0, { code: 'invalid_state', detail });
}

export function unreachable(url: string, cause: unknown): RunfeedError {
  // A browser does not say whether it has blocked a request, which it does only to those for another origin.
  const page = (globalThis as { location?: { origin?: string } }).location?.origin;
  const cors = page && page !== new URL(url).origin ? `, and that RUNFEED_CORS_ORIGINS has ${page}` : '';
  const detail = `No answer from ${url}. Check that Runfeed runs there${cors}.`;
  return new RunfeedError(0, { code: 'unreachable', detail }, { cause });
}

export function unexpected({ status }: Response): ProblemBody {
  const detail = `The answer (HTTP ${status}) is not Runfeed's. Check the URL, and any proxy in between.`;
  return { code: 'unexpected_response', detail };
}

/** Builds the error for a failed response. Even a proxy's error page has a usable status and `Retry-After`. */
export async function refusalOf(response: Response): Promise<RunfeedError> {
  const body = (await response.json().catch(() => null)) as Partial<ProblemBody> | null;
  const isProblem = typeof body?.code === 'string' && typeof body.detail === 'string';
  const problem = isProblem ? (body as ProblemBody) : unexpected(response);
  problem.retry_after_seconds ??= secondsOf(response.headers.get('retry-after'));
  return new (problem.code === 'cursor_expired' ? CursorExpiredError : RunfeedError)(response.status, problem);
}

function secondsOf(retryAfter: string | null): number | undefined {
  if (!retryAfter) return undefined;
  const seconds = /^\d+$/.test(retryAfter) ? Number(retryAfter) : (Date.parse(retryAfter) - Date.now()) / 1000;
  return seconds > 0 ? seconds : undefined;
}
