import { Injectable } from '@nestjs/common';
import { History, NO_RUNS, type Question } from '#history';
import { DEFAULT_PAGE_SIZE, invalid, LIMITS, scopeOf, viewOf, workspaceNotFound } from '#protocol';
import type { Principal, Stats, StatsQuery } from '#protocol';

const DEFAULT_WINDOW_MS = 3_600_000;

function questionOf(principal: Principal, query: StatsQuery): Question {
  const { bucket, group_by: groupBy = [], trend, limit = DEFAULT_PAGE_SIZE } = query;
  // A run that was committed in this very millisecond is before the default.
  const until = query.until ? Date.parse(query.until) : Date.now() + 1;
  const since = query.since ? Date.parse(query.since) : Math.max(0, until - DEFAULT_WINDOW_MS);
  if (since > until) throw invalid({ field: 'since', detail: 'Must not be after until.' });
  if (groupBy.includes('workspace') && principal.role !== 'operator')
    throw invalid({ field: 'group_by', detail: 'Only an operator may group by workspace.' });
  if (trend && !(bucket && groupBy.length > 0)) throw invalid({ field: 'trend', detail: 'Needs bucket and group_by.' });
  const workspaceId = scopeOf(principal, query.workspace);
  return { workspaceId, view: viewOf(principal, query), since, until, bucket, groupBy, trend, limit };
}

/** Buckets start at multiples of their length from 1970, so a day is one of UTC, and the first and last may be partial. */
function bucketStarts({ since, until, bucket, trend, limit }: Question): number[] {
  if (!bucket || since === until) return [];
  const first = Math.floor(since / bucket);
  const length = Math.ceil(until / bucket) - first;
  if (length > LIMITS.statsBuckets) {
    const detail = `That makes ${length} buckets, and the most is ${LIMITS.statsBuckets}. Use longer ones, or a shorter window.`;
    throw invalid({ field: 'bucket', detail });
  }
  if (trend && length * limit > LIMITS.trendCounts) {
    const detail = `That makes ${length * limit} counts, and the most is ${LIMITS.trendCounts}. Lower the limit, or use longer buckets.`;
    throw invalid({ field: 'trend', detail });
  }
  return Array.from({ length }, (_, index) => (first + index) * bucket);
}

const iso = (ms: number): string => new Date(ms).toISOString();

@Injectable()
export class Statistics {
  constructor(private readonly history: History) {}

  async read(principal: Principal, query: StatsQuery, signal?: AbortSignal): Promise<Stats> {
    const question = questionOf(principal, query);
    const { since, until, groupBy, limit } = question;
    const starts = bucketStarts(question);
    const answer = await this.history.count(question, { signal });
    if (!answer) throw workspaceNotFound();
    return {
      since: iso(since),
      until: iso(until),
      resume_seq: answer.head,
      total: answer.total,
      groups: answer.groups.slice(0, limit).map(({ key, trend, ...summary }) => ({
        key: Object.fromEntries(groupBy.map((field, index) => [field, key[index] ?? null])),
        ...summary,
        trend: trend ? starts.map((start) => trend[start] ?? 0) : undefined,
      })),
      has_more: answer.groups.length > limit,
      buckets: starts.map((start) => ({ start: iso(start), ...(answer.buckets.get(start) ?? NO_RUNS) })),
    };
  }
}
