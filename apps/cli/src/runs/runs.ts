import { Option, type Command } from 'commander';
import type { Run, Runfeed, RunsQuery } from '#client';
import { LIMITS, RUN_ORDERS } from '#protocol';
import { filtersOf, nonEmpty, pathSegment, wholeNumber, withFilters, type FilterOptions } from '../shared/options.js';
import { remote, type Session } from '../shared/session.js';
import { note } from '../shared/terminal.js';
import { download, withFileOptions, type FileOptions } from './download.js';
import { runLine } from './lines.js';

interface RunsOptions extends FilterOptions {
  limit: number;
  order?: RunsQuery['order'];
  since?: string;
  until?: string;
}

async function* runsOf(runfeed: Runfeed, query: RunsQuery, limit: number): AsyncGenerator<Run> {
  let [left, cursor] = [limit, undefined as string | undefined];
  do {
    const page = await runfeed.runs({ ...query, cursor, limit: Math.min(left, LIMITS.pageItems) });
    yield* page.runs;
    [left, cursor] = [left - page.runs.length, page.next_cursor ?? undefined];
  } while (cursor && left > 0);
}

async function runs(session: Session, options: RunsOptions, id: string): Promise<void> {
  const { runfeed, output, workspace } = session;
  if (id) return output.fields(await runfeed.run(id));
  const spansWorkspaces = !output.isJson && !workspace && (await runfeed.me()).role === 'operator';
  const query = { ...filtersOf(options), order: options.order, since: options.since, until: options.until };
  let isEmpty = true;
  for await (const run of runsOf(runfeed, query, options.limit)) {
    isEmpty = false;
    await (output.isJson ? output.json(JSON.stringify(run)) : output.line(runLine(run, spansWorkspaces)));
  }
  if (isEmpty && !output.isJson) note('No run matches.');
}

const withWindow = (command: Command): Command =>
  command
    .addOption(new Option('--order <time>', 'with ended_at, only finished runs, by their end').choices(RUN_ORDERS))
    .option('--since <time>', 'started at this time or later, as in 2026-12-25T09:30:00Z or -24h', nonEmpty)
    .option('--until <time>', 'started before this time', nonEmpty);

function exportRuns(session: Session, options: RunsOptions & FileOptions): Promise<void> {
  const { order, since, until, format, bom } = options;
  return download(session, '/v1/runs/export', { ...filtersOf(options), order, since, until, format, bom });
}

export function addRuns(program: Command): void {
  const command = program
    .command('runs')
    .description('List runs, newest first, or show one')
    .argument('[id]', 'the run to show', pathSegment)
    .option('-n, --limit <count>', 'at most so many', wholeNumber(1), 20)
    .enablePositionalOptions();
  remote(withFilters(withWindow(command)), runs);
  const exporting = command.command('export').description('Print every run that matches, as NDJSON or CSV');
  remote(withFilters(withWindow(withFileOptions(exporting))), exportRuns);
}
