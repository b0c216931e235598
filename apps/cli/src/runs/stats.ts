import type { Command } from 'commander';
import { exactJson, GROUP_FIELDS, parseExact, type Stats } from '#protocol';
import { filtersOf, list, nonEmpty, wholeNumber, withFilters, type FilterOptions } from '../shared/options.js';
import { remote, type Session } from '../shared/session.js';
import { note } from '../shared/terminal.js';

interface StatsOptions extends FilterOptions {
  since?: string;
  until?: string;
  bucket?: string;
  timezone?: string;
  sum?: string[];
  groupBy?: string[];
  trend?: boolean;
  limit: number;
}

type Row = Record<string, unknown> & Pick<Stats['total'], 'sums'>;

const FIGURES = ['count', 'errors', 'cancelled', 'p50_ms', 'p95_ms', 'p99_ms'];

async function stats({ runfeed, output }: Session, options: StatsOptions): Promise<void> {
  const { since, until, bucket, timezone, sum, groupBy, trend, limit } = options;
  const query = { ...filtersOf(options), since, until, bucket, timezone, sum, group_by: groupBy, trend, limit };
  // A sum may have more digits than a JavaScript number, so the reply is read as text.
  const text = await (await runfeed.open('GET', '/v1/stats', { query })).text();
  if (output.isJson) return output.json(text);

  const answer = parseExact(text) as Stats;
  const sums = Object.keys(answer.total.sums ?? {});
  const withSums = (row: Row): Row => ({
    ...row,
    ...Object.fromEntries(sums.map((name) => [name, exactJson(row.sums?.[name])])),
  });
  const table = (rows: Row[], first: string[]): Promise<void> =>
    output.table(rows.map(withSums), [...first, ...FIGURES, ...sums]);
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
    .description('Count finished runs, with their errors, durations and sums')
    .option(
      '--since <time>',
      'ended at this time or later, as in 2026-12-25T09:30:00Z or -24h; the last hour by default',
      nonEmpty,
    )
    .option('--until <time>', 'ended before this time', nonEmpty)
    .option('--group-by <fields>', `up to three of ${GROUP_FIELDS.join(', ')} and label.<key>`, list)
    .option('--sum <fields>', 'add up any of rows, duration_ms and measure.<name>', list)
    .option('--bucket <length>', 'also count by time, as in 1m, 1h, 1d, 1w or 1mo', nonEmpty)
    .option('--timezone <name>', 'for days, weeks and months, and for dates in --since and --until', nonEmpty)
    .option('--trend', "with --json, also give each group's count in each bucket")
    .option('-n, --limit <count>', 'at most so many groups', wholeNumber(1, 1000), 20);
  remote(withFilters(command), stats);
}
