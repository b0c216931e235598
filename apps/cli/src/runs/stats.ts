import type { Command } from 'commander';
import type { StatsQuery } from '#client';
import { filtersOf, list, nonEmpty, wholeNumber, withFilters, type FilterOptions } from '../shared/options.js';
import { remote, type Session } from '../shared/session.js';
import { note } from '../shared/terminal.js';

interface StatsOptions extends FilterOptions {
  since?: string;
  until?: string;
  bucket?: string;
  groupBy?: string[];
  trend?: boolean;
  limit: number;
}

const FIGURES = ['count', 'errors', 'cancelled', 'p50_ms', 'p95_ms', 'p99_ms'];

async function stats({ runfeed, output }: Session, options: StatsOptions): Promise<void> {
  const { since, until, bucket, groupBy, trend, limit } = options;
  const query = { ...filtersOf(options), since, until, bucket, group_by: groupBy, trend, limit };
  const answer = await runfeed.stats(query as StatsQuery);
  if (output.isJson) return output.json(JSON.stringify(answer));

  const table = (rows: Record<string, unknown>[], first: string[]): Promise<void> =>
    output.table(rows, [...first, ...FIGURES]);
  await table([{ since: answer.since, until: answer.until, ...answer.total }], ['since', 'until']);
  if (groupBy && answer.groups.length > 0) {
    await output.line([]);
    await table(
      answer.groups.map(({ key, ...figures }) => ({ ...key, ...figures })),
      Object.keys(answer.groups[0]?.key ?? {}),
    );
  }
  if (answer.has_more) note('There are more groups. Raise --limit to see them.');
  if (bucket) {
    await output.line([]);
    await table(answer.buckets, ['start']);
  }
}

export function addStats(program: Command): void {
  const command = program
    .command('stats')
    .description('Count finished runs, with their errors and durations')
    .option(
      '--since <time>',
      'ended at this time or later, as in 2026-12-25T09:30:00Z or -24h; the last hour by default',
      nonEmpty,
    )
    .option('--until <time>', 'ended before this time', nonEmpty)
    .option(
      '--group-by <fields>',
      'up to three of title, name, query, source, kind, connection, key, status, code, cause, label.<key> and workspace',
      list,
    )
    .option('--bucket <length>', 'also count by time, as in 1m, 1h or 1d', nonEmpty)
    .option('--trend', "with --json, also give each group's count in each bucket")
    .option('-n, --limit <count>', 'at most so many groups', wholeNumber(1, 1000), 20);
  remote(withFilters(command), stats);
}
