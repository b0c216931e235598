import { setTimeout as sleep } from 'node:timers/promises';
import { Option, type Command } from 'commander';
import { RESOURCES, type Run } from '#protocol';
import { decimal, filtersOf, nonEmpty, withFilters, type FilterOptions } from '../shared/options.js';
import { explain, hasStatus, remote, UsageError, type Session } from '../shared/session.js';
import { note } from '../shared/terminal.js';
import { Commands, type Given } from './commands.js';
import { flagOf } from './flags.js';

/** These statuses mean that the run has not finished yet, or that Runfeed is briefly unavailable. */
const STATUSES_TO_RETRY = [404, 0, 429, 502, 503, 504];
const SLOWEST_POLL_MS = 2000;

export function requireSuccess({ status, error }: Run): void {
  if (status !== 'success') throw new Error(`The export failed: ${error ?? status}`);
}

export async function outcomeOf({ runfeed }: Session, id: string, seconds: number): Promise<Run> {
  const deadline = performance.now() + seconds * 1000;
  for (let pause = 100; ; pause = Math.min(pause * 1.5, SLOWEST_POLL_MS)) {
    await sleep(pause);
    try {
      return await runfeed.run(id);
    } catch (error) {
      if (!STATUSES_TO_RETRY.some((status) => hasStatus(error, status))) throw error;
      if (performance.now() < deadline) continue;
      const cause = hasStatus(error, 404) ? 'Check that a worker is running.' : explain(error);
      throw new Error(`No outcome after ${seconds} s. ${cause} \`runfeed runs ${id}\` shows it once it is over.`);
    }
  }
}

async function printOutcome(
  started: { run_id: string },
  { session, options }: Given<{ wait: boolean; waitSeconds: number }>,
) {
  const { output } = session;
  if (!options.wait) return output.fields(started);
  if (!output.isJson) note(`Waiting for the run ${started.run_id}. Ctrl-C leaves it running.`);
  const outcome = await outcomeOf(session, started.run_id, options.waitSeconds);
  await output.fields(outcome);
  requireSuccess(outcome);
}

export function addExports(program: Command): void {
  const [exports, { shape }] = [new Commands(program, 'exports'), RESOURCES.exports.input];
  exports.add('list');
  exports.add('get');
  const save: Command = exports
    .add<'save', FilterOptions>('save', {
      flags: {
        runs: new Option(
          '--runs',
          'in place of a query: the runs that have finished since the last file, with any filters',
        ),
        format: flagOf('format', shape.format).default('csv'),
        params: flagOf('params', shape.params.describe('A parameter; repeat it for more.'), '-p, --param'),
        key_name: new Option(
          '--key <name>',
          'the key on whose behalf it runs (never a secret; default: the one that it has)',
        ).argParser(nonEmpty),
      },
      body: (body, { options }) => {
        const filter = filtersOf(options, save);
        if (!body.runs && Object.keys(filter).length > 0) throw new UsageError('Filters need --runs.');
        return { ...body, runs: body.runs && { filter }, key_name: body.key_name === false ? null : body.key_name };
      },
    })
    .option('--no-key', 'it runs as the key in use, unmasked');
  withFilters(save);
  exports.add('delete');
  exports
    .add('run', { description: 'Run an export now, and fail unless it succeeds', print: printOutcome })
    .option('--wait-seconds <seconds>', 'how long to wait for the outcome', decimal(0.01, 1e9), 900)
    .option('--no-wait', "print the run's id at once");
}

function printFolders({ output }: Session, { destinations }: { destinations: string[] }): Promise<void> {
  const rows = destinations.map((folder) => ({ folder }));
  return output.table(rows, ['folder']);
}

export function addDestinations(program: Command): void {
  const destinations = program.command('destinations').description('Allow the folders that exports may write in');

  remote(destinations.command('list').description('List the allowed folders (admin)'), async (session) =>
    printFolders(session, await session.runfeed.manage.destinations.get()),
  );

  const set = destinations
    .command('set')
    .description('Replace the list of allowed folders (operator)')
    .argument('[folders...]', 's3://<bucket>/<path>, or a path below RUNFEED_EXPORT_DIR')
    .option('--none', 'allow none');
  remote<{ none?: boolean }>(set, async (session, { none = false }) => {
    if (none !== (set.args.length === 0)) throw new UsageError('Give either the folders, or --none.');
    await printFolders(session, await session.runfeed.manage.destinations.save({ destinations: set.args }));
  });
}
