import { Injectable } from '@nestjs/common';
import { bucketsOf, History, noRuns, type Question, type Tally } from '#history';
import { DEFAULT_PAGE_SIZE, exactJson, invalid, isDate, LIMITS, scopeOf, verbatim, viewOf } from '#protocol';
import { workspaceNotFound, type Principal, type StatsQuery } from '#protocol';
import { TimeZone } from '#runtime';

const DEFAULT_WINDOW_MS = 3_600_000;

function timeOf(field: string, text: string, zone: TimeZone | undefined): number {
  if (!isDate(text)) return Date.parse(text);
  if (zone) return zone.instantOf(Date.parse(text));
  throw invalid({
    field,
    detail: 'A date starts at another time in each zone. Add a timezone, or give a time such as 2026-12-25T00:00:00Z.',
  });
}

function bucketStarts({ since, until, trend, limit }: Question, { bucket }: StatsQuery, zone?: TimeZone) {
  if (!bucket || since === until) return undefined;
  const { count, starts } = bucketsOf(since, until, bucket, zone);
  if (count > LIMITS.statsBuckets) {
    const detail = `That makes ${count} buckets, and the most is ${LIMITS.statsBuckets}. Use longer ones, or a shorter window.`;
    throw invalid({ field: 'bucket', detail });
  }
  if (trend && count * limit > LIMITS.trendCounts) {
    const detail = `That makes ${count * limit} counts, and the most is ${LIMITS.trendCounts}. Lower the limit, or use longer buckets.`;
    throw invalid({ field: 'trend', detail });
  }
  return starts();
}

function questionOf(principal: Principal, query: StatsQuery): Question {
  const { bucket, timezone, group_by: groupBy = [], sum: sums, trend, limit = DEFAULT_PAGE_SIZE } = query;
  const zone = timezone === undefined ? undefined : new TimeZone(timezone);
  // A run that was committed in this very millisecond is before the default.
  const until = query.until ? timeOf('until', query.until, zone) : Date.now() + 1;
  const since = query.since ? timeOf('since', query.since, zone) : Math.max(0, until - DEFAULT_WINDOW_MS);
  if (since > until) throw invalid({ field: 'since', detail: 'Must not be after until.' });
  if (groupBy.includes('workspace') && principal.role !== 'operator')
    throw invalid({ field: 'group_by', detail: 'Only an operator may group by workspace.' });
  if (trend && !(bucket && groupBy.length > 0)) throw invalid({ field: 'trend', detail: 'Needs bucket and group_by.' });
  const workspaceId = scopeOf(principal, query.workspace);
  const question = { workspaceId, view: viewOf(principal, query), since, until, groupBy, sums, trend, limit };
  return { ...question, buckets: bucketStarts(question, query, zone) };
}

const iso = (ms: number): string => new Date(ms).toISOString();

@Injectable()
export class Statistics {
  constructor(private readonly history: History) {}

  /** Gives `Stats` as JSON text, because a sum may have more digits than a JavaScript number. */
  async read(principal: Principal, query: StatsQuery, signal?: AbortSignal): Promise<string> {
    const question = questionOf(principal, query);
    const { since, until, groupBy, sums, buckets = [], limit } = question;
    const answer = await this.history.count(question, { signal });
    if (!answer) throw workspaceNotFound();
    const summaryOf = ({ amounts, ...figures }: Tally): object => ({
      ...figures,
      sums: sums && Object.fromEntries(sums.map((field, n) => [field, verbatim(amounts[n] ?? '0')])),
    });
    return (sums ? exactJson : JSON.stringify)({
      since: iso(since),
      until: iso(until),
      resume_seq: answer.head,
      total: summaryOf(answer.total),
      groups: answer.groups.slice(0, limit).map(({ key, trend, ...tally }) => ({
        key: Object.fromEntries(groupBy.map((field, index) => [field, key[index] ?? null])),
        ...summaryOf(tally),
        trend: trend ? buckets.map((start) => trend[start] ?? 0) : undefined,
      })),
      has_more: answer.groups.length > limit,
      buckets: buckets.map((start) => ({
        start: iso(start),
        ...summaryOf(answer.buckets.get(start) ?? noRuns(question)),
      })),
    });
  }
}
