import type { FilterName } from '#protocol';

export interface RunfeedOptions {
  /** Where the API is. In a browser it may be relative to the page. */
  url: string;
  /** For servers. A browser should hold a `token` instead. */
  key?: string;
  /** A function is called at first use, and again whenever its token is no longer accepted. */
  token?: string | (() => Promise<string>);
  /** For an operator: the workspace to act in. */
  workspace?: string;
  /** Where `/events` is, if not at `url`. */
  gatewayUrl?: string;
  fetch?: typeof fetch;
  /** How long one request may take. 30,000 by default. */
  timeoutMs?: number;
  /** How long a batch of writes is retried. 60,000 by default. */
  retryForMs?: number;
  /** How many writes may be unanswered before the next fails with `queue_full`. 10,000 by default. */
  maxQueued?: number;
  /** Told when `track` could not record a run. `console.warn` by default. */
  onTrackError?: (error: unknown) => void;
}

export type Filters = { [name in FilterName]?: string | readonly string[] } & { include_unthreaded?: boolean };

export type EventsQuery = Filters & { after_seq?: number; before_seq?: number; limit?: number; last?: number };

export type RunsQuery = Filters & { since?: string; until?: string; limit?: number; cursor?: string };

export type ConnectionState = 'connecting' | 'replaying' | 'live' | 'reconnecting' | 'closed';

export type SubscribeOptions = Filters & {
  /** Start after this cursor. `0` is the oldest event kept. Without it or `last`, only new events come. */
  after_seq?: number;
  /** Start with the last so many matching events, at most 1,000. */
  last?: number;
  signal?: AbortSignal;
  /** `cause` is the failure, if any, that led to `reconnecting`. */
  onState?: (state: ConnectionState, cause?: unknown) => void;
  /** Reconnect after this long without a byte. 45,000 by default: three of the server's heartbeats. */
  stallMs?: number;
};

export interface TokenOptions {
  subject?: string;
  all?: boolean;
  filter?: Filters;
  ttl_seconds?: number;
}

export type Query = Record<string, string | number | boolean | readonly string[] | null | undefined>;

export interface RequestOptions {
  /** An array repeats the parameter. `undefined` and `null` leave it out. */
  query?: Query;
  body?: unknown;
  signal?: AbortSignal;
}
