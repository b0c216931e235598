// Keeps a board's figures equal to the database. Each answer of /v1/stats is exact up to its resume_seq, and every run
// that the stream brings after that is added to it. Asking again moves the range on, and renews the percentiles.
import { RunfeedError, type Filters, type Run, type Runfeed, type Stats, type StatsQuery } from '#client';
import { FIELDS } from '#protocol/fields';
import { isRefusal } from '../shared/reads.js';
import { AHEAD_MS, bucketFor, lengthMs, windowOf, type Range } from './range.js';

const GROUPS = 200;
const RENDER_MS = 250;
const SOONEST_REFRESH_MS = 2000;
const LATEST_REFRESH_MS = 30_000;
/** A board rests this many times as long as its questions took, so that a wide range costs the database little. */
const REST_FACTOR = 10;
/** The most runs that are remembered for an answer that is on its way. An answer from before them is not used. */
const MAX_RECENT = 100_000;

export type Group = Stats['groups'][number];

/** A part that the server refused is an error, and one that the filters rule out is absent. */
type Part = Stats | RunfeedError | undefined;

export interface Counts {
  timeline?: Stats;
  titles?: Part;
  causes?: Part;
  error?: unknown;
}

/** What counting needs of a run. `cursor` is its place in the stream. */
interface Finished {
  cursor: number;
  end: number;
  committed: number;
  status: Run['status'];
  title: string | null;
  code: string | null;
  cause: string | null;
}

export const causeOf = (run: Run): string | undefined => FIELDS.cause.derive(run, run);

export const isAnswer = (part: Part): part is Stats => part !== undefined && !(part instanceof RunfeedError);

const isTooBroad = (error: unknown): error is RunfeedError => error instanceof RunfeedError && error.status === 422;

const NO_RUNS = { count: 0, errors: 0, cancelled: 0, p50_ms: null, p95_ms: null, p99_ms: null };

function tally(summary: Stats['total'] | undefined, { status }: Finished): void {
  if (!summary) return;
  summary.count++;
  if (status === 'error') summary.errors++;
  if (status === 'cancelled') summary.cancelled++;
}

const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

export class LiveCounts {
  readonly bucketMs: number;
  #counts: Counts = {};
  #recent: Finished[] = [];
  /** Every run after this cursor is in `#recent`, or yet to come. */
  #floor = 0;
  #hasChanged = false;
  #stop?: AbortController;
  #timer?: ReturnType<typeof setTimeout>;
  readonly #listeners = new Set<() => void>();

  constructor(
    private readonly client: Runfeed,
    private readonly filters: Filters,
    readonly range: Range,
  ) {
    this.bucketMs = lengthMs(bucketFor(range));
  }

  readonly snapshot = (): Counts => this.#counts;

  readonly listen = (listener: () => void): (() => void) => {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  };

  /** Starts over, for a stream that brings every run after `cursor`. */
  start(cursor: number, signal: AbortSignal): void {
    this.#stop?.abort();
    this.#stop = new AbortController();
    [this.#recent, this.#floor] = [[], cursor];
    this.#publish({});
    void this.#keepFresh(AbortSignal.any([signal, this.#stop.signal]));
  }

  add(cursor: number, run: Run): void {
    if (run.ended_at === undefined) return;
    const [end, committed] = [Date.parse(run.ended_at), Date.parse(run.updated_at)];
    if ('since' in this.range && (end < this.range.since || end >= this.range.until)) return;
    const keys = { title: run.name ?? run.query ?? null, code: run.code ?? null, cause: causeOf(run) ?? null };
    const finished = { cursor, end, committed, status: run.status, ...keys };
    if (this.#recent.push(finished) > MAX_RECENT) this.#forgetUpTo(this.#recent[MAX_RECENT / 2]?.cursor ?? cursor);
    this.#count(this.#counts, finished);
    this.#hasChanged = true;
    this.#timer ??= setTimeout(() => this.#publish(this.#counts), RENDER_MS);
  }

  #count({ timeline, titles, causes }: Counts, run: Finished): void {
    const { title, code, cause } = run;
    if (timeline) this.#addTo(timeline, run);
    if (isAnswer(titles)) this.#addTo(titles, run, { title });
    if (isAnswer(causes) && run.status === 'error') {
      // An answer by code alone has one group for all the runs that have none.
      const isByCause = causes.groups.every(({ key }) => 'cause' in key || key.code !== null);
      this.#addTo(causes, run, code === null && isByCause ? { code, cause } : { code });
    }
  }

  #addTo(stats: Stats, run: Finished, key?: Group['key']): void {
    const since = Date.parse(stats.since);
    const until = Math.max(Date.parse(stats.until), 'last' in this.range ? run.committed + AHEAD_MS : 0);
    if (run.cursor <= stats.resume_seq || run.end < since || run.end >= until) return;
    tally(stats.total, run);

    const first = Math.floor(since / this.bucketMs);
    const place = Math.floor(run.end / this.bucketMs) - first;
    for (let next = stats.buckets.length; next > 0 && next <= place; next++)
      stats.buckets.push({ ...NO_RUNS, start: new Date((first + next) * this.bucketMs).toISOString() });
    tally(stats.buckets[place], run);

    if (!key) return;
    let group = stats.groups.find((each) => Object.entries(key).every(([field, value]) => each.key[field] === value));
    // Where groups were left out, a new one's count is not known.
    if (stats.groups.length === GROUPS && !group) stats.has_more = true;
    if (!group && !stats.has_more) stats.groups.push((group = { ...NO_RUNS, key, trend: [] }));
    tally(group, run);
    if (group?.trend) group.trend[place] = (group.trend[place] ?? 0) + 1;
  }

  #forgetUpTo(cursor: number): void {
    this.#floor = Math.max(this.#floor, cursor);
    this.#recent = this.#recent.filter((run) => run.cursor > cursor);
  }

  async #keepFresh(signal: AbortSignal): Promise<void> {
    const slides = 'last' in this.range;
    const idleMs = Math.min(slides ? this.bucketMs : Infinity, LATEST_REFRESH_MS);
    while (!signal.aborted) {
      const askedAt = performance.now();
      this.#hasChanged = false;
      let isFresh = false;
      try {
        isFresh = this.#adopt(await this.#ask(signal));
      } catch (error) {
        if (signal.aborted) return;
        // Figures that can no longer be renewed would soon be those of another range.
        this.#publish(isRefusal(error) ? { error } : { ...this.#counts, error });
        if (isRefusal(error) && !isTooBroad(error)) return;
      }
      const tookMs = isFresh || isTooBroad(this.#counts.error) ? performance.now() - askedAt : 0;
      await sleep(Math.max(SOONEST_REFRESH_MS, REST_FACTOR * tookMs));
      const isDue = (): boolean => !isFresh || this.#hasChanged || performance.now() - askedAt >= idleMs;
      while (!signal.aborted && (document.hidden || !isDue())) await sleep(RENDER_MS);
    }
  }

  async #ask(signal: AbortSignal): Promise<Counts> {
    const read = (query: StatsQuery): Promise<Stats> => this.client.stats({ ...this.filters, ...query }, { signal });
    const bucket = bucketFor(this.range);
    const timeline = await read({ ...windowOf(this.range), bucket });
    const part = (query: StatsQuery): Promise<Part> =>
      read({ since: timeline.since, until: timeline.until, limit: GROUPS, ...query }).catch((error: unknown) => {
        if (isTooBroad(error)) return error;
        throw error;
      });
    const titles = await part({ group_by: 'title', bucket, trend: true });
    if (![this.filters.status ?? 'error'].flat().includes('error')) return { timeline, titles };
    // With a filter on names, only codes come from the rollups. So messages are asked for only if some failure has no code.
    const byCode = await part({ status: 'error', group_by: 'code' });
    const lacksCode = isAnswer(byCode) && byCode.groups.some(({ key }) => key.code === null);
    const byCause = lacksCode ? await part({ status: 'error', group_by: ['code', 'cause'] }) : undefined;
    return { timeline, titles, causes: isAnswer(byCause) ? byCause : byCode };
  }

  /** Returns false for an answer that is older than the remembered runs, as one from a replica may be. */
  #adopt(counts: Counts): boolean {
    const cursors = [counts.timeline, counts.titles, counts.causes].filter(isAnswer).map((part) => part.resume_seq);
    if (Math.min(...cursors) < this.#floor) return false;
    this.#forgetUpTo(Math.min(...cursors));
    for (const run of this.#recent) this.#count(counts, run);
    this.#publish(counts);
    return true;
  }

  #publish(counts: Counts): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#counts = { ...counts };
    for (const listener of this.#listeners) listener();
  }
}
