// A run that arrives after the window in which it ended has passed is counted as if it ended on arrival. Each evaluation
// looks through the runs that were committed since the last, so each late run is found once.
import type { Summary } from '#protocol';
import { firesOnAbsence, type Rule, type Span } from './rule.js';

/** Late runs that arrived at about the same time. Times are in milliseconds. */
export interface LateRuns {
  foundAt: number;
  firstEndedAt: number;
  count: number;
  errors: number;
}

/** Arrivals within this part of a window are merged, which bounds the list. */
const MERGED = 0.01;

/** Gives the late runs that count in this window: those found earlier within it, and the new ones. */
export function lateRunsIn(window: Span, earlier: LateRuns[], found: LateRuns | undefined): LateRuns[] {
  const kept = earlier.filter(({ foundAt }) => foundAt > window.since);
  if (!found) return kept;
  const last = kept.at(-1);
  if (!last || found.foundAt - last.foundAt > (window.until - window.since) * MERGED) return [...kept, found];
  return kept.with(-1, {
    foundAt: last.foundAt,
    firstEndedAt: Math.min(last.firstEndedAt, found.firstEndedAt),
    count: last.count + found.count,
    errors: last.errors + found.errors,
  });
}

/** A backlog that is uploaded at once is no surge of traffic, so a count with an upper bound takes only the late failures. */
export function withLateRuns(rule: Rule, total: Summary, late: LateRuns[]): Summary {
  if (rule.metric === 'p95_ms') return total;
  const sum = (field: 'count' | 'errors'): number => late.reduce((all, each) => all + each[field], 0);
  const onlyFailures = rule.metric === 'count' && !firesOnAbsence(rule);
  return {
    ...total,
    count: total.count + sum(onlyFailures ? 'errors' : 'count'),
    errors: total.errors + sum('errors'),
  };
}

/** The time that a board must cover to show every run that is counted. */
export const reachingBackTo = (late: LateRuns[], { since, until }: Span): Span => ({
  since: Math.min(since, ...late.map(({ firstEndedAt }) => firstEndedAt)),
  until,
});
