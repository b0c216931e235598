import { CursorExpiredError, isRunEvent, RUN_TYPES, runOf } from '#client';
import type { ConnectionState, Filters, Run, Runfeed, RunList } from '#client';
import { NEWS_TYPES, newsOf, type RunNews } from '../run-control/progress.js';
import { isRefusal } from '../shared/reads.js';
import { LiveCounts } from './live-counts.js';
import { AHEAD_MS, windowOf, type Range } from './range.js';
import { FinishedRuns, newestFirst, PausedRows, timeOf } from './run-rows.js';

const LIVE_ROWS = 5000;
const PAUSED_ROWS = 10_000;
const PAGE_ROWS = 500;
const RUNNING_ROWS = 1000;
const RETRY_MS = 2000;
const NEWS_ROWS = 100;
/** Progress and cancels carry no title, key or label, so they pass only these. The stream leaves out `status`. */
const FILTERS_OF_NEWS = ['status', 'run_id', 'thread_id'];

export type FeedSnapshot = {
  rows: Run[];
  state: ConnectionState;
  paused: boolean;
  /** How many runs have arrived since the pause. */
  waiting: number;
  /** How many runs are running, and whether there are more than the feed holds. */
  running: { count: number; hasMore: boolean };
  older: 'none' | 'some' | 'loading' | 'full';
  error: unknown;
};

/** Where the page of runs before the shown ones is to be found. */
type OlderPage = { since: string; until: string; cursor?: string };
type Pause = { shown: PausedRows; waiting: number; next: OlderPage | undefined; loading: boolean };

/**
 * Loads the runs of a range, then follows the stream from that page's cursor, for the list and for its counts. Events go
 * straight into bounded stores, so a hidden tab, which gets no animation frames, builds no backlog.
 */
export class RunFeed {
  readonly counts: LiveCounts;
  /** Whether the stream brings progress and cancels. If not, `readNews` must be called now and then. */
  readonly streamsNews: boolean;
  readonly #statuses: string[];
  #drawn: Run[] = [];
  #finished = new FinishedRuns([], false, LIVE_ROWS);
  #running = new Map<string, Run>();
  #hasMoreRunning = false;
  #state: ConnectionState = 'connecting';
  #error: unknown;
  #pause: Pause | undefined;
  #snapshot: FeedSnapshot;
  #frame: number | undefined;
  #listener: (() => void) | undefined;

  constructor(
    private readonly client: Runfeed,
    private readonly filters: Filters,
    private readonly range: Range,
  ) {
    this.#statuses = [filters.status ?? []].flat();
    this.streamsNews = Object.keys(filters).every((name) => FILTERS_OF_NEWS.includes(name));
    this.counts = new LiveCounts(client, filters, range);
    this.#snapshot = this.#takeSnapshot();
  }

  readonly snapshot = (): FeedSnapshot => this.#snapshot;

  /** The feed runs for as long as its one listener stays. */
  readonly listen = (listener: () => void): (() => void) => {
    const stop = new AbortController();
    this.#listener = listener;
    const stopCounts = this.counts.listen(() => this.#publishSoon());
    void this.#keepFollowing(stop.signal);
    return () => {
      stop.abort();
      stopCounts();
    };
  };

  setDrawn(rows: Run[]): void {
    this.#drawn = rows;
  }

  /** Holds the rows still. The stream goes on into the stores and the charts. */
  pause(): void {
    this.#hold();
    this.#publish();
  }

  resume(): void {
    this.#pause = undefined;
    this.#publish();
  }

  async loadOlder(): Promise<void> {
    const pause = this.#hold();
    if (pause.loading) return;
    pause.loading = true;
    this.#publish();
    const before = pause.shown.rows.length;
    try {
      // A page found by time overlaps the rows that are shown, perhaps wholly.
      while (pause === this.#pause && pause.next && pause.shown.rows.length === before && before < PAUSED_ROWS) {
        const coming = this.#page(pause.next).then((page) => ({
          ...page,
          runs: this.#withRunning(page.runs, page.next_cursor !== null),
        }));
        const { next_cursor: cursor } = await pause.shown.extend(coming);
        pause.next = cursor ? { ...pause.next, cursor } : undefined;
      }
      if (this.#state !== 'closed') this.#error = undefined;
    } catch (error) {
      this.#error = error;
    }
    pause.loading = false;
    this.#publish();
  }

  #page(place: OlderPage): Promise<RunList> {
    return this.client.runs({ ...this.filters, ...place, order: 'ended_at', limit: PAGE_ROWS });
  }

  /** The range as the counts cover it, so that the list and the figures agree. */
  #since(): string | undefined {
    return 'since' in this.range ? windowOf(this.range).since : this.counts.snapshot().timeline?.since;
  }

  #hold(): Pause {
    if (this.#pause) return this.#pause;
    const shown = new PausedRows(this.#liveRows(), PAUSED_ROWS);
    const oldest = this.#finished.hasOlder ? shown.rows.at(-1) : undefined;
    const next = oldest && {
      since: this.#since() ?? windowOf(this.range).since,
      until: new Date(Date.parse(timeOf(oldest)) + 1).toISOString(),
    };
    return (this.#pause = { shown, waiting: 0, next, loading: false });
  }

  #liveRows(): Run[] {
    this.#finished.dropBefore(this.#since() ?? '');
    return this.#withRunning(this.#finished.newestFirst(), this.#finished.hasOlder);
  }

  /** Puts the running runs among finished ones, but for those that belong among the older ones. */
  #withRunning(finished: Run[], hasOlder: boolean): Run[] {
    if (this.#running.size === 0) return finished;
    const oldest = hasOlder ? finished.at(-1) : undefined;
    const running = [...this.#running.values()].filter((run) => !oldest || newestFirst(run, oldest) < 0);
    return [...running, ...finished].sort(newestFirst);
  }

  #shows(status: string): boolean {
    return this.#statuses.length === 0 || this.#statuses.includes(status);
  }

  async #keepFollowing(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      try {
        await this.#follow(signal);
      } catch (error) {
        // If the cursor has expired, load the history again, because resuming would leave a gap.
        const expired = error instanceof CursorExpiredError;
        const final = !expired && isRefusal(error);
        this.#error = expired ? undefined : error;
        this.#setState(final ? 'closed' : 'reconnecting');
        if (final) return;
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS * Math.random()));
      }
    }
  }

  async #follow(signal: AbortSignal): Promise<void> {
    const window = windowOf(this.range);
    const [page, running] = await Promise.all([
      this.#page(window),
      this.#shows('running')
        ? this.client.runs({ ...this.filters, status: 'running', until: window.until, limit: RUNNING_ROWS })
        : undefined,
    ]);
    if (signal.aborted) return;
    const cursor = Math.min(page.resume_seq, running?.resume_seq ?? Infinity);
    this.#error = undefined;
    this.#finished = new FinishedRuns(page.runs, page.next_cursor !== null, LIVE_ROWS);
    this.#running = new Map(running?.runs.filter(({ id }) => !this.#finished.has(id)).map((run) => [run.id, run]));
    this.#hasMoreRunning = Boolean(running?.next_cursor);
    this.counts.start(cursor, signal);
    this.#publish();

    // A list that holds running runs must hear of every end, even one that takes the run off the list.
    const changes = [...RUN_TYPES, 'run.hidden', ...(this.streamsNews ? NEWS_TYPES : [])];
    const events = this.client.subscribe({
      ...this.filters,
      ...(this.#shows('running') ? { status: undefined, type: changes, follow_runs: true } : { type: RUN_TYPES }),
      after_seq: cursor,
      signal,
      onState: (state) => this.#setState(state),
    });
    for await (const event of events) {
      if (isRunEvent(event)) this.#receive(event.position ?? event.seq, runOf(event));
      else if (event.type === 'run.hidden') this.#forget(event.run_id);
      else this.#revise(event.run_id ?? '', newsOf(event) ?? {});
    }
  }

  /** Asks history about the running runs in sight, which needs no second stream. The stream reports any outage. */
  async readNews(): Promise<void> {
    const run_id = this.#drawn.flatMap(({ id, status }) => (status === 'running' ? id : [])).slice(0, NEWS_ROWS);
    if (run_id.length === 0 || this.#state !== 'live') return;
    const page = await this.client.runs({ run_id, limit: NEWS_ROWS }).catch(() => undefined);
    for (const { id, progress, cancel_requested_at, cancel_reason } of page?.runs ?? [])
      this.#revise(id, { progress, cancel_requested_at, cancel_reason });
  }

  #revise(id: string, news: RunNews): void {
    const run = this.#running.get(id);
    if (run) this.#running.set(id, { ...run, ...news });
    this.#pause?.shown.revise(id, news);
    this.#publishSoon();
  }

  #forget(id: string): void {
    this.#running.delete(id);
    this.#publishSoon();
  }

  #isInRange(run: Run): boolean {
    const time = Date.parse(timeOf(run));
    const until = 'until' in this.range ? this.range.until : Date.parse(run.updated_at) + AHEAD_MS;
    return time < until && (run.status === 'running' || timeOf(run) >= (this.#since() ?? ''));
  }

  #receive(cursor: number, run: Run): void {
    const wasHeld = this.#running.delete(run.id) || this.#finished.has(run.id);
    const belongs = this.#shows(run.status) && this.#isInRange(run);
    if (this.#shows(run.status)) this.counts.add(cursor, run);
    if (belongs && run.status !== 'running') this.#finished.add(run);
    else if (belongs && this.#running.size >= LIVE_ROWS) this.#hasMoreRunning = true;
    else if (belongs && !this.#finished.has(run.id)) this.#running.set(run.id, run);

    const pause = this.#pause;
    pause?.shown.settle(run);
    if (pause && !pause.shown.has(run.id))
      pause.waiting = Math.max(0, pause.waiting + Number(belongs) - Number(wasHeld));
    this.#publishSoon();
  }

  #setState(state: ConnectionState): void {
    this.#state = state;
    this.#publish();
  }

  #publishSoon(): void {
    this.#frame ??= requestAnimationFrame(() => this.#publish());
  }

  #publish(): void {
    if (this.#frame !== undefined) cancelAnimationFrame(this.#frame);
    this.#frame = undefined;
    this.#snapshot = this.#takeSnapshot();
    this.#listener?.();
  }

  #takeSnapshot(): FeedSnapshot {
    const pause = this.#pause;
    const rows = pause?.shown.rows ?? this.#liveRows();
    let older: FeedSnapshot['older'] = 'some';
    if (pause?.loading) older = 'loading';
    else if (rows.length >= PAUSED_ROWS) older = 'full';
    else if (!(pause ? pause.next : this.#finished.hasOlder)) older = 'none';
    const running = { count: this.#running.size, hasMore: this.#hasMoreRunning };
    const waiting = pause?.waiting ?? 0;
    return { rows, older, running, state: this.#state, error: this.#error, paused: !!pause, waiting };
  }
}
