// Estimates how many runs an outage of Runfeed kept from being recorded. This does no I/O.
import type { Span } from './rule.js';

/** When an alert's runs have ended lately. */
export interface RecentRuns {
  bucketMs: number;
  /** The buckets that have runs, oldest first. */
  buckets: { start: number; count: number }[];
  /** How long a slow run takes. One that could not be started is missing only when it would have ended. */
  durationMs: number;
}

/** The gaps in the uptime that reach into the window. What lies before the first span counts as one. */
export function outagesIn(window: Span, uptime: Span[]): Span[] {
  const outages: Span[] = [];
  let upUntil = -Infinity;
  for (const { since, until } of uptime) {
    if (since > upUntil && since > window.since) outages.push({ since: upUntil, until: since });
    upUntil = Math.max(upUntil, until);
  }
  return outages;
}

/** The usual time from one burst of runs to the next, or `undefined` if there is too little to go by. */
function periodOf({ buckets, bucketMs }: RecentRuns, windowMs: number): number | undefined {
  const starts = buckets.map(({ start }) => start);
  const bursts = starts.filter((start, index) => starts[index - 1] !== start - bucketMs);
  // Runs that come all the time could have come at any time.
  if (starts.length * bucketMs >= (windowMs * bursts.length) / 2 && bursts.length > 0) return bucketMs;
  const gaps = bursts.slice(1).map((start, index) => start - (bursts[index] ?? 0));
  return gaps.sort((a, b) => a - b)[Math.floor(gaps.length / 2)];
}

/** The most runs that ended in this span when it is moved back by whole periods. */
function mostRunsIn({ since, until }: Span, { buckets, bucketMs }: RecentRuns, period: number): number {
  let most = 0;
  for (let shift = period; until - shift > (buckets[0]?.start ?? Infinity); shift += period) {
    const within = buckets.filter(({ start }) => start + bucketMs > since - shift && start < until - shift);
    most = Math.max(
      most,
      within.reduce((sum, { count }) => sum + count, 0),
    );
  }
  return most;
}

/**
 * An outage is taken to have lost the runs that usually end at that point of their usual interval. So one at noon does
 * not explain a missing nightly job. Where that interval is not known, any number may be lost.
 */
export function lostRuns(window: Span, outages: Span[], recent: RecentRuns): number {
  const windowMs = window.until - window.since;
  const period = periodOf(recent, windowMs);
  let lost = 0;
  for (const { since, until } of outages) {
    // So long an outage has also hidden the usual interval.
    if (period === undefined || until - since >= windowMs) return Infinity;
    const reach = {
      since: Math.max(since, window.since) - recent.bucketMs,
      until: until + recent.durationMs + recent.bucketMs,
    };
    lost += mostRunsIn(reach, recent, period);
  }
  return lost;
}
