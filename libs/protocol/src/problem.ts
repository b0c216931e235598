/** Every `code` that a client can meet, with its HTTP status and title. */
export const PROBLEMS = {
  validation_failed: [400, 'The request is not valid'],
  invalid_cursor: [400, 'The cursor is not valid'],
  workspace_required: [400, 'The request must name a workspace'],
  unauthorized: [401, 'The credential is missing or not accepted'],
  forbidden: [403, 'The key may not do this'],
  not_found: [404, 'Not found'],
  request_timeout: [408, 'The body came too slowly'],
  already_exists: [409, 'The name is taken'],
  idempotency_conflict: [409, 'The idempotency key was used for other content'],
  invalid_state: [409, 'Its present state does not allow this'],
  text_lost: [409, "Some of the run's text is no longer stored"],
  cursor_ahead: [409, 'The cursor is ahead of the log'],
  cursor_expired: [410, 'The cursor is older than the log'],
  precondition_failed: [412, 'It is not as the request expects'],
  too_large: [413, 'The request is too large'],
  query_failed: [422, 'The database refused the query'],
  too_broad: [422, 'The question cannot be answered in time'],
  rate_limited: [429, 'Too many requests'],
  internal: [500, 'Runfeed failed'],
  unavailable: [503, 'Runfeed is unavailable for the moment'],
  query_timeout: [504, 'The query took too long'],
} as const satisfies Record<string, readonly [number, string]>;

export type ProblemCode = keyof typeof PROBLEMS;

export interface FieldError {
  /** The item's place in a batch. */
  index?: number;
  field: string;
  detail: string;
}

export interface ProblemExtras {
  errors?: FieldError[];
  index?: number;
  oldest_seq?: number;
  head_seq?: number;
  kept_through_seq?: number;
  stored_bytes?: number;
  retry_after_seconds?: number;
}

/** An error for the client (RFC 9457). Its message is the `detail`, which gives the cause and then the fix. */
export class Problem extends Error {
  declare readonly code: ProblemCode;
  declare readonly extras: ProblemExtras;

  constructor(code: ProblemCode, detail: string, extras: ProblemExtras = {}) {
    // A client error needs no stack trace, and under a flood of requests capturing one would be most of the cost.
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = 0;
    super(detail);
    Error.stackTraceLimit = stackTraceLimit;
    this.code = code;
    this.extras = extras;
  }

  get status(): number {
    return PROBLEMS[this.code][0];
  }

  /** Whether the same request may succeed later. */
  get transient(): boolean {
    return this.code === 'unavailable' || this.code === 'rate_limited';
  }

  toJSON(): object {
    const { code, status, message: detail, extras } = this;
    return { type: `urn:runfeed:problem:${code}`, title: PROBLEMS[code][1], status, code, detail, ...extras };
  }
}

export function invalid(...errors: [FieldError, ...FieldError[]]): Problem {
  const [{ index, field, detail }] = errors;
  const item = index === undefined ? '' : `Item ${index}, `;
  const rest = errors.length > 1 ? ' See "errors" for the rest.' : '';
  return new Problem('validation_failed', `${item}${field}: ${detail}${rest}`, { errors });
}

export function workspaceNotFound(): Problem {
  return new Problem('not_found', 'There is no such workspace, or this key may not see it. Check ?workspace=.');
}

/** Whether what failed may work if it is tried again. */
export function isTransient(error: unknown): boolean {
  return error instanceof Problem && error.transient;
}

export function keyRefused(): Problem {
  return new Problem('unauthorized', 'The key or token is unknown, expired or revoked. Get a new one.');
}
