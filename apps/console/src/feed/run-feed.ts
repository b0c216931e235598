import {
  CursorExpiredError,
  RunfeedError,
  type ConnectionState,
  type Filters,
  type Run,
  type RunEnvelope,
  type Runfeed,
} from '#client';
import { RunBuffer } from './run-buffer.js';
import { RunStats } from './run-stats.js';

const LIVE_ROWS = 5000;
export const PAUSED_ROWS = 10_000;
const PAGE_ROWS = 500;
const RETRY_MS = 2000;

export type FeedSnapshot = {
  rows: Run[];
  state: ConnectionState;
  paused: boolean;
  /** How many runs have arrived since the pause. */
  waiting: number;
  older: 'none' | 'some' | 'loading' | 'full';
  error: unknown;
};

/** Where the page of runs before the shown ones is to be found. */
type OlderPage = { cursor?: string; until?: string };
type Pause = { rows: Run[]; waiting: number; next: OlderPage | undefined; loading: boolean };

function runOf({ run_id, entry, ts, position: _position, ...fields }: RunEnvelope): Run {
  return { ...fields, ...entry, id: run_id, started_at: entry.started_at ?? ts, updated_at: ts };
}

const isRefusal = (error: unknown): boolean =>
  error instanceof RunfeedError && error.status >= 400 && error.status < 500 && error.status !== 429;

/**
 * Recent history, then the stream from that page's cursor. Events go straight into bounded stores, so a hidden tab,
 * which gets no frames, holds no backlog. React hears of them once a frame at most.
 */
export class RunFeed {
  stats = new RunStats();
  #buffer = new RunBuffer(LIVE_ROWS);
  #historyCursor: string | null = null;
  #state: ConnectionState = 'connecting';
  #error: unknown;
  #pause: Pause | undefined;
  #snapshot = this.#takeSnapshot();
  #frame: number | undefined;
  #listener: (() => void) | undefined;

  constructor(
    private readonly client: Runfeed,
    private readonly filters: Filters,
  ) {}

  readonly snapshot = (): FeedSnapshot => this.#snapshot;

  /** The feed runs for as long as its one listener stays. */
  readonly listen = (listener: () => void): (() => void) => {
    const stop = new AbortController();
    this.#listener = listener;
    void this.#keepFollowing(stop.signal);
    return () => stop.abort();
  };

  /** Holds the rows still. The stream goes on into the buffer and the charts. */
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
    const shown = new Set(pause.rows.map((run) => run.id));
    try {
      // A page found by time overlaps the rows that are shown, perhaps wholly.
      while (pause === this.#pause && pause.next && pause.rows.length === shown.size && shown.size < PAUSED_ROWS) {
        const page = await this.client.runs({ ...this.filters, ...pause.next, limit: PAGE_ROWS });
        pause.rows = [...pause.rows, ...page.runs.filter((run) => !shown.has(run.id))].slice(0, PAUSED_ROWS);
        pause.next = page.next_cursor ? { ...pause.next, cursor: page.next_cursor } : undefined;
      }
      if (this.#state !== 'closed') this.#error = undefined;
    } catch (error) {
      this.#error = error;
    }
    pause.loading = false;
    this.#publish();
  }

  #hold(): Pause {
    const rows = this.#buffer.newestFirst();
    return (this.#pause ??= { rows, waiting: 0, next: this.#pageBefore(rows), loading: false });
  }

  /** Once runs have been pushed out, the first page's cursor would skip them. */
  #pageBefore(rows: Run[]): OlderPage | undefined {
    const oldest = rows.at(-1);
    if (oldest && this.#buffer.overflowed) return { until: new Date(Date.parse(oldest.updated_at) + 1).toISOString() };
    return this.#historyCursor ? { cursor: this.#historyCursor } : undefined;
  }

  async #keepFollowing(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      try {
        await this.#follow(signal);
      } catch (error) {
        // With the cursor gone, only fresh history has no gap.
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
    const page = await this.client.runs({ ...this.filters, limit: PAGE_ROWS });
    if (signal.aborted) return;
    this.#error = undefined;
    this.#historyCursor = page.next_cursor;
    this.#buffer = new RunBuffer(LIVE_ROWS);
    this.stats = new RunStats(page.next_cursor ? page.runs.at(-1)?.started_at : undefined);
    for (const run of page.runs.toReversed()) this.#add(run);
    this.#publish();

    const events = this.client.subscribe({
      ...this.filters,
      type: ['query.run', 'run.finished'],
      after_seq: page.resume_seq,
      signal,
      onState: (state) => this.#setState(state),
    });
    for await (const event of events) {
      if (event.type !== 'query.run' && event.type !== 'run.finished') continue;
      if (this.#add(runOf(event)) && this.#pause) this.#pause.waiting++;
      this.#frame ??= requestAnimationFrame(() => this.#publish());
    }
  }

  #add(run: Run): boolean {
    const isNew = this.#buffer.add(run);
    if (isNew) this.stats.add(run);
    return isNew;
  }

  #setState(state: ConnectionState): void {
    this.#state = state;
    this.#publish();
  }

  #publish(): void {
    if (this.#frame !== undefined) cancelAnimationFrame(this.#frame);
    this.#frame = undefined;
    this.#snapshot = this.#takeSnapshot();
    this.#listener?.();
  }

  #takeSnapshot(): FeedSnapshot {
    const pause = this.#pause;
    const rows = pause?.rows ?? this.#buffer.newestFirst();
    let older: FeedSnapshot['older'] = 'some';
    if (pause?.loading) older = 'loading';
    else if (rows.length >= PAUSED_ROWS) older = 'full';
    else if (!(pause ? pause.next : this.#pageBefore(rows))) older = 'none';
    return { rows, older, state: this.#state, error: this.#error, paused: !!pause, waiting: pause?.waiting ?? 0 };
  }
}
