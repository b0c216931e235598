import type {
  AppEnvelope,
  CanonicalItem,
  Envelope,
  FilterName,
  FinishInput,
  GroupField,
  NativeFrame,
  ProgressInput,
  Run,
  RunInput,
  SignalEnvelope,
  StepEnvelope,
  StepInput,
  SumField,
} from './protocol.js';

export interface RunfeedOptions {
  /** The URL of the API. In a browser it may be relative to the page. */
  url: string;
  /** An API key, for use on servers. A browser should use a `token` instead. */
  key?: string;
  /** A function is called at first use, and again whenever its token is no longer accepted. */
  token?: string | (() => Promise<string>);
  /** The workspace that an operator key acts in. */
  workspace?: string;
  /** The URL of the gateway, which serves `/events`, if it differs from `url`. */
  gatewayUrl?: string;
  fetch?: typeof fetch;
  /** How long one request may take. 30,000 by default. */
  timeoutMs?: number;
  /** How long a batch of writes is retried. By default 60,000, and for background writes as long as the queue has room. */
  retryForMs?: number;
  /** How many writes may be unanswered before the next fails with `queue_full`, and as many in the background. 10,000 by default. */
  maxQueued?: number;
  /** Called with the failures of calls that do not throw, such as `track`, `begin` and `delta`. `console.warn` by default. */
  onTrackError?: (error: unknown) => void;
}

export type Filters = { [name in Exclude<FilterName, 'will_retry'>]?: string | readonly string[] } & {
  will_retry?: boolean | readonly string[];
  [label: `label.${string}`]: string | number | boolean | readonly string[] | undefined;
  min_duration_ms?: number;
  include_unthreaded?: boolean;
};

type Following = {
  /** With a token that has a filter, also gives the steps, progress and other events of the runs that it sees. */
  follow_runs?: boolean;
};

export type EventsQuery = Filters &
  Following & { after_seq?: number; before_seq?: number; limit?: number; last?: number };

/** `since` and `until` are times, or lengths before now such as `-15m`. */
export type RunsQuery = Filters & {
  order?: 'started_at' | 'ended_at';
  since?: string;
  until?: string;
  limit?: number;
  cursor?: string;
};

export type RunsExportQuery = Omit<RunsQuery, 'limit' | 'cursor'> & { format?: 'ndjson' | 'csv'; bom?: boolean };

export type StatsQuery = Filters & {
  since?: string;
  until?: string;
  /** A length such as `1m`, `1h`, `1d`, `1w` or `1mo`. */
  bucket?: string;
  /** An IANA name. Days, weeks and months follow its calendar, and `since` and `until` may be dates in it. */
  timezone?: string;
  sum?: SumField | readonly SumField[];
  group_by?: GroupField | readonly GroupField[];
  /** Gives each group its count in each bucket. */
  trend?: boolean;
  /** The most groups. */
  limit?: number;
};

export type ConnectionState = 'connecting' | 'replaying' | 'live' | 'reconnecting' | 'closed';

export type SubscribeOptions = Filters &
  Following & {
    /** Start after this cursor. `0` is the oldest event kept. Without it or `last`, only new events come. */
    after_seq?: number;
    /** Start with this many of the latest matching events, at most 1,000. */
    last?: number;
    signal?: AbortSignal;
    /** `cause` is the failure, if any, that led to `reconnecting`. */
    onState?: (state: ConnectionState, cause?: unknown) => void;
    /** Reconnect after this long without a byte. 45,000 by default: three of the server's heartbeats. */
    stallMs?: number;
  };

/** `signal` aborts when the lease is lost, since another replica may then be given the same event. */
export type ConsumeHandler = (event: Envelope, lease: { signal: AbortSignal }) => unknown;

/** With any of `filter`, `after_seq` and `max_attempts`, a missing consumer is made. A setting left out stays as it is. */
export interface ConsumeOptions {
  filter?: Filters;
  /** Where a new consumer starts. `0` is the oldest event kept, and the head is the default. */
  after_seq?: number;
  /** An event that fails this often becomes a dead letter. `null` is no limit. */
  max_attempts?: number | null;
  /** The most events in one lease. 100 by default. */
  limit?: number;
  /** How long the others wait for a replica that has died. 30 by default. */
  lease_seconds?: number;
  /** How long one pull waits for an event. 20 by default. */
  wait_seconds?: number;
  /** Stops after the current event, and gives the rest back. */
  signal?: AbortSignal;
  /** Called with each failure that it goes on after, and with the event if the handler threw. `console.warn` by default. */
  onError?: (error: unknown, event?: Envelope) => void;
}

/** The server reads a number as its text, and leaves out a label or a measure that is `null`. */
interface Lenient {
  labels?: Record<string, string | number | null | undefined> | null;
  measures?: Record<string, number | null | undefined> | null;
  key_name?: string | number | null;
  visible_to?: (string | number)[] | null;
}

export type RunFields = Omit<RunInput, 'status' | keyof Lenient> & Lenient;

export type RunToRecord = RunFields & Pick<RunInput, 'status'>;

export type ProgressOptions = ProgressInput;

export interface WaitOptions {
  /** Ends the wait with this signal's reason. */
  signal?: AbortSignal;
  /** Ends the wait with a `TimeoutError`. There is no limit by default. */
  timeoutMs?: number;
}

export type StepOptions = Omit<StepInput, 'index'> & { index?: number };

export type RunOutcome = Partial<Omit<FinishInput, 'native_frames' | 'text_lost' | 'error' | 'code' | keyof Lenient>> &
  Pick<Lenient, 'labels' | 'measures'> & {
    /** A message, or whatever was thrown. */
    error?: unknown;
    code?: string | number | null;
  };

/** One whole revision of a run's canonical items. It is `degraded` if it lacks some of what the run sent. */
export interface SealedItems {
  revision: number;
  degraded: boolean;
  items: CanonicalItem[];
}

export type ThreadRun = Run & {
  /** The latest revision of each step, ordered by index. */
  steps: StepEnvelope[];
  /** The provisional text of each text channel. The object has no prototype. */
  text: Record<string, string>;
  /** Whether some of the text is lost, or no longer kept. */
  partial: boolean;
  /** The native frames, ordered by seq. This may be empty once the run has `canonical`. */
  native: NativeFrame[];
  /** Whether size limits left something out: steps and items until they are fetched, native frames until the seal. */
  truncated: boolean;
  /** The latest revision that is sealed. */
  canonical?: SealedItems;
};

export interface ThreadState {
  /** Runs, events and signals are all ordered oldest first. */
  runs: ThreadRun[];
  events: AppEnvelope[];
  signals: SignalEnvelope[];
  /** Whether there are older runs or events than these. */
  hasMore: boolean;
  state: ConnectionState;
  /** The error that closed the stream. */
  error?: Error;
}

export interface TokenOptions {
  subject?: string | number;
  /** More subjects, whose events it also sees. */
  groups?: (string | number)[];
  can?: ('cancel' | 'signal')[];
  all?: boolean;
  /** For an operator who names no workspace: it sees that subject of every tenant. */
  all_workspaces?: boolean;
  filter?: Filters;
  ttl_seconds?: number;
}

export type Query = Record<string, string | number | boolean | readonly string[] | null | undefined>;

export interface RequestOptions {
  /** An array repeats the parameter, and a comma in its values is literal. `undefined` and `null` leave it out. */
  query?: Query;
  body?: unknown;
  signal?: AbortSignal;
}
