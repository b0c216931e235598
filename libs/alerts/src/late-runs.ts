// A run that arrives after the window in which it ended has passed is counted as if it ended on arrival. Each evaluation
// looks through the runs that were committed since the last, so each late run is found once.
import { Parameters, viewSql } from '#log';
import { queryOne, type Queryable } from '#postgres';
import { LIMITS, RUNFEED_ITSELF, viewOf, type Summary } from '#protocol';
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

/** Reads the late runs among the seqs `after < seq <= through`. Older ones than a day are an import, and are left out. */
export async function readLateRuns(
  db: Queryable,
  workspaceId: string,
  { filter }: Rule,
  window: Span,
  { after, through }: { after: number; through: number },
): Promise<LateRuns | undefined> {
  if (through <= after) return undefined;
  const parameters = new Parameters();
  const shown = viewSql({ ...viewOf(RUNFEED_ITSELF, filter), hidesAudit: false }, parameters);
  const found = await queryOne<Omit<LateRuns, 'foundAt'>>(
    db,
    `select count(*), count(*) filter (where status = 'error') as errors,
       (extract(epoch from min(ended_at)) * 1000)::float8 as "firstEndedAt"
     from (
       select * from runfeed.runs where workspace_id = ${parameters.bind(workspaceId, 'text')} and ended_at is not null
         and seq > ${parameters.bind(after, 'bigint')} and seq <= ${parameters.bind(through, 'bigint')} offset 0
     ) arrived
     where ended_at < ${parameters.bind(new Date(window.since).toISOString(), 'timestamptz')}
       and ended_at >= updated_at - interval '${LIMITS.lateRunSeconds} s' and ${shown}`,
    parameters.values,
  );
  return found.count > 0 ? { ...found, foundAt: window.until } : undefined;
}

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
