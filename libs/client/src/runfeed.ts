import type {
  Envelope,
  EventInput,
  EventPage,
  Me,
  Run,
  RunEnvelope,
  RunInput,
  RunList,
  Stats,
  Token,
} from './protocol.js';
import type { SignalEnvelope } from './protocol.js';
import { Backlog, BackgroundRun } from './background-run.js';
import { Replica } from './consumer.js';
import { ControlStream } from './control-stream.js';
import { harmless, RunfeedError } from './errors.js';
import { describeFailure, ERROR_CHARACTERS } from './failure-text.js';
import { filterBody } from './filter-text.js';
import { managementOf, type Management } from './manage.js';
import { RunHandle, type HandleContext } from './run-handle.js';
import { Subscription } from './subscription.js';
import { ThreadStore } from './thread-store.js';
import { activeTrace } from './trace.js';
import { Transport } from './transport.js';
import type {
  ConsumeHandler,
  ConsumeOptions,
  EventsQuery,
  RequestOptions,
  RunfeedOptions,
  RunFields,
  RunsExportQuery,
  RunsQuery,
  RunToRecord,
  StatsQuery,
  SubscribeOptions,
  TokenOptions,
} from './types.js';
import { MAX_QUEUED, Writer } from './writer.js';

export class Runfeed {
  readonly #options: RunfeedOptions;
  #transport: Transport;
  #writer: Writer;
  #backlog: Backlog;
  #manage?: Management;
  #controls = new Map<string | undefined, ControlStream>();

  constructor(options: RunfeedOptions) {
    this.#options = options;
    this.#transport = new Transport(options);
    this.#writer = new Writer(this.#transport, { ...options, onTrackError: this.#onError });
    this.#backlog = new Backlog(this.#writer.background(), options.maxQueued ?? MAX_QUEUED);
  }

  /** Returns a client for another workspace, or for none. It shares this client's token, queues and control streams. */
  in(workspace: string | undefined): Runfeed {
    const client = new Runfeed({ ...this.#options, workspace });
    client.#transport = this.#transport;
    client.#writer = this.#writer;
    client.#backlog = this.#backlog;
    client.#controls = this.#controls;
    return client;
  }

  /** The management API, as in `manage.webhooks.pause(id)`. Each call is made once, and a list gives all its items. */
  get manage(): Management {
    return (this.#manage ??= managementOf(this.#transport, this.#options.workspace));
  }

  /** Follows the feed across drops and restarts. Aborting or closing ends the loop. A permanent error is thrown. */
  subscribe(options: SubscribeOptions = {}): Subscription {
    return new Subscription(this.#transport, this.#options.workspace, options);
  }

  /**
   * Handles a consumer's events one at a time, in order and at least once, together with any other replicas. It resolves
   * when `signal` has stopped it, and rejects on a permanent error.
   */
  async consume(name: string, handler: ConsumeHandler, options: ConsumeOptions = {}): Promise<void> {
    await new Replica(this.#transport, this.#options.workspace, name, handler, options).run();
  }

  /** Returns a store of a thread's runs and events, which stays up to date while it has listeners. */
  thread(threadId: string): ThreadStore {
    return new ThreadStore(this.#transport, this.#options.workspace, `/events/threads/${encodeURIComponent(threadId)}`);
  }

  /** Works like `thread`, for a single run. */
  followRun(runId: string): ThreadStore {
    return new ThreadStore(this.#transport, this.#options.workspace, `/events/runs/${encodeURIComponent(runId)}`);
  }

  /** Begins a long run, which is kept alive until its `finish`, or until this process ends. */
  start(run: RunFields): Promise<RunHandle> {
    return this.#start(run);
  }

  /** Works like `start`, but returns at once. No call on the result waits for Runfeed or throws. */
  begin(run: RunFields | PromiseLike<RunFields>): BackgroundRun {
    const backlog = this.#backlog;
    return new BackgroundRun(run, {
      backlog,
      workspace: this.#options.workspace,
      start: (fields, inbox) =>
        this.#start(fields, { inbox, writer: backlog.writer, nativeWriter: backlog.nativeWriter }),
      onError: this.#onError,
    });
  }

  /** Asks the writers of a run and of its descendants to stop. It resolves once the request is committed. */
  async cancel(runId: string, { reason }: { reason?: string } = {}): Promise<void> {
    const [path, json] = [`${runPath(runId)}/cancel`, JSON.stringify({ reason, traceparent: activeTrace() })];
    await this.#writer.pending.add(this.#writer.post(path, this.#options.workspace, json));
  }

  /** Sends input to a running run's `waitFor`. The signals to one run commit in the order of the calls. */
  signal(runId: string, name: string, data?: unknown): Promise<SignalEnvelope> {
    const path = `${runPath(runId)}/signals`;
    return this.#writer.write(path, this.#options.workspace, { name, data }) as Promise<SignalEnvelope>;
  }

  /**
   * Resolves once the run is committed. It is batched with other writes, and retried under an idempotency key. In the
   * `background` it outlasts an outage, as the writes of `track` do. A `minimal` write does not ask for the run's envelope.
   */
  record(run: RunToRecord, options?: { background?: boolean; minimal?: false }): Promise<RunEnvelope>;
  record(run: RunToRecord, options: { background?: boolean; minimal: boolean }): Promise<unknown>;
  record(run: RunToRecord, { background = false, minimal = false } = {}): Promise<unknown> {
    return (background ? this.#backlog.writer : this.#writer).write('/v1/runs', this.#options.workspace, run, minimal);
  }

  /** Works like `record`, for an event of your own. */
  emit(event: EventInput): Promise<Envelope> {
    return this.#writer.write('/v1/events', this.#options.workspace, event);
  }

  /**
   * Waits until every write so far is committed or has failed. A failure goes to that write's own promise. If Runfeed is away
   * for a minute, it stops waiting for the background writes, which stay queued.
   */
  async flush(): Promise<void> {
    const { starts, writer } = this.#backlog;
    // A background run makes its writes only once it has started.
    const background = starts
      .settled()
      .then(() => writer.pending.settled())
      .then(() => writer.reported);
    const [isFlushed] = await Promise.all([writer.waitFor(background), this.#writer.pending.settled()]);
    const detail = 'Runfeed is away, so flush() has stopped waiting. The writes stay queued.';
    if (!isFlushed) this.#onError(new RunfeedError(0, { code: 'unreachable', detail }));
  }

  /** For integrations: makes `flush` wait for work that is yet to make its writes. `work` must not reject. */
  includeInFlush(work: Promise<unknown>): void {
    void this.#backlog.starts.add(work);
  }

  /** Runs `work` and passes on its result or error. It records the run without waiting for Runfeed. */
  async track<T>(run: RunFields, work: () => T): Promise<Awaited<T>> {
    const started_at = new Date().toISOString();
    const start = performance.now();
    const finish = (outcome: RunInput): void => {
      const duration_ms = Math.round((performance.now() - start) * 1000) / 1000;
      const recorded = this.record(
        { started_at, ...run, duration_ms, ...outcome },
        { background: true, minimal: true },
      );
      void this.#backlog.writer.pending.add(recorded.catch(this.#onError));
    };
    try {
      const result = await work();
      finish({ status: 'success' });
      return result;
    } catch (error) {
      finish({ status: 'error', error: describeFailure(error, ERROR_CHARACTERS) });
      throw error;
    }
  }

  events(query?: EventsQuery): Promise<EventPage> {
    return this.request('GET', '/v1/events', { query });
  }

  runs(query?: RunsQuery): Promise<RunList> {
    return this.request('GET', '/v1/runs', { query });
  }

  /** Gives every run that matches, as a response whose body is unread. Reading it fails if the export is cut off. */
  exportRuns(query?: RunsExportQuery, { signal }: Pick<RequestOptions, 'signal'> = {}): Promise<Response> {
    return this.open('GET', '/v1/runs/export', { query, signal });
  }

  /** Counts the finished runs of a window, which is the last hour by default. */
  stats(query?: StatsQuery, { signal }: Pick<RequestOptions, 'signal'> = {}): Promise<Stats> {
    return this.request('GET', '/v1/stats', { query, signal });
  }

  run(id: string): Promise<Run> {
    return this.request('GET', runPath(id));
  }

  me(): Promise<Me> {
    // A JWT is checked in the workspace that is named.
    return this.request('GET', '/v1/me', { query: this.#options.token ? {} : { workspace: undefined } });
  }

  createToken({ filter, ...rest }: TokenOptions = {}): Promise<Token> {
    return this.request('POST', '/v1/tokens', { body: { ...rest, filter: filter && filterBody(filter) } });
  }

  /** Calls any route once, with no retry. */
  async request<T>(method: string, path: string, options: RequestOptions = {}): Promise<T> {
    return this.#transport.json(this.#call(method, path, options), options.signal);
  }

  /** Works like `request`, but has no time limit and returns the response with its body unread. */
  async open(method: string, path: string, options: RequestOptions & { accept?: string } = {}): Promise<Response> {
    return this.#transport.response({ ...this.#call(method, path, options), accept: options.accept }, options.signal);
  }

  async #start(run: RunFields, own?: Pick<HandleContext, 'inbox' | 'writer' | 'nativeWriter'>): Promise<RunHandle> {
    const started = await this.record({ ...run, status: 'running' }, { background: own !== undefined });
    const [{ workspace }, onError] = [this.#options, this.#onError];
    const control = this.#controls.get(workspace) ?? new ControlStream(this.#transport, workspace, onError);
    this.#controls.set(workspace, control);
    const start = this.start.bind(this);
    return new RunHandle(started, {
      workspace,
      writer: this.#writer,
      background: this.#backlog.writer,
      control,
      start,
      onError,
      ...own,
    });
  }

  readonly #onError = harmless((error: unknown) => (this.#options.onTrackError ?? warn)(error));

  #call(method: string, path: string, { query, body }: RequestOptions) {
    // A path without a leading slash could change the host that the credential is sent to.
    if (!path.startsWith('/')) throw new TypeError('The path must start with a slash, as in /v1/keys.');
    return { method, path, query: { workspace: this.#options.workspace, ...query }, json: JSON.stringify(body) };
  }
}

const runPath = (id: string): string => `/v1/runs/${encodeURIComponent(id)}`;

function warn(error: unknown): void {
  console.warn('Runfeed could not record a run in full:', error);
}
