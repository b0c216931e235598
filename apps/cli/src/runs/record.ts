import { Option, type Command } from 'commander';
import type { RunEnvelope, RunfeedError } from '#client';
import { decimal, label, list, measure, wholeNumber } from '../shared/options.js';
import { remote, UsageError, type Session } from '../shared/session.js';
import { note, readText } from '../shared/terminal.js';
import { readItems, type Item } from './json-items.js';
import { printEvent } from './lines.js';

const BATCH = { items: 1000, bytes: 7 * 1024 * 1024 };

/** Maps each field of a run to the flag that sets it. */
const FLAGS = {
  status: new Option('--status <status>', 'how it ended').choices(['success', 'error', 'cancelled']),
  source: new Option('--source <slug>', 'rest (the default), mcp, export or your own'),
  name: new Option('--name <name>', 'what ran'),
  kind: new Option('--kind <kind>', 'its kind'),
  query: new Option('--query <name>', 'the name of the query, not its text'),
  version: new Option('--query-version <number>', 'its version').argParser(wholeNumber()),
  connection_name: new Option('--connection <name>', 'the connection that it used'),
  rows: new Option('--rows <count>', 'how many rows it gave').argParser(wholeNumber()),
  duration_ms: new Option('--duration-ms <ms>', 'how long it took').argParser(decimal(0, 1e12)),
  error: new Option('--error <text>', 'what went wrong'),
  code: new Option('--code <code>', "the error's code"),
  started_at: new Option('--started-at <time>', 'as in 2026-12-25T09:30:00Z'),
  ended_at: new Option('--ended-at <time>', 'by default its start plus its duration, or else now'),
  thread_id: new Option('--thread-id <id>', 'its thread'),
  parent_run_id: new Option('--parent-run-id <id>', 'the run that it is a child of, or its first attempt'),
  attempt: new Option('--attempt <number>', 'from 1; a retry names its first attempt as its parent').argParser(
    wholeNumber(1),
  ),
  labels: new Option('--label <name=value>', 'a label; may be repeated').argParser(label),
  measures: new Option('--measure <name=number>', 'a measure; may be repeated').argParser(measure),
  will_retry: new Option('--will-retry', 'it failed, and is not the last attempt'),
  key_name: new Option('--key-name <subject>', 'for admins: on whose behalf'),
  visible_to: new Option('--visible-to <subjects>', 'for admins: who sees it').argParser(list),
  idempotency_key: new Option('--idempotency-key <key>', 'a repeat within 24 hours writes nothing'),
};

function* batchesOf(items: Item[]): Generator<Item[]> {
  let batch: Item[] = [];
  let bytes = 0;
  for (const item of items) {
    const size = Buffer.byteLength(JSON.stringify(item.value));
    if (batch.length === BATCH.items || (batch.length > 0 && bytes + size > BATCH.bytes)) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(item);
    bytes += size;
  }
  if (batch.length > 0) yield batch;
}

/** The server counts a batch's items from 0, so each of its numbers is replaced with the item's place in the input. */
export function faultsOf(error: unknown, batch: Item[]): string[] {
  const { errors = [], detail = '', index: refused } = error as Partial<RunfeedError>;
  const inFields = errors.flatMap(({ index, field, detail: fault }) =>
    index === undefined ? [] : `${batch[index]?.place}: ${field}: ${fault}`,
  );
  const [item, index] = /\bitem (\d+)/i.exec(detail) ?? [];
  if (inFields.length > 0) return inFields;
  if (!item) return refused === undefined ? [] : [`${batch[refused]?.place}: ${detail}`];
  const subject = detail.startsWith(item) ? 'This run' : 'this run';
  return [`${batch[Number(index)]?.place}: ${detail.replace(item, subject)}`];
}

/** Prints nothing until all is sent, so that a reader that closes the pipe early cannot cut the input short. */
async function recordAll({ runfeed }: Session, items: Item[]): Promise<RunEnvelope[]> {
  const recorded: RunEnvelope[] = [];
  for (const batch of batchesOf(items)) {
    try {
      const body = batch.map((item) => item.value);
      recorded.push(...(await runfeed.request<RunEnvelope[]>('POST', '/v1/runs', { body })));
    } catch (error) {
      const faults = faultsOf(error, batch);
      for (const fault of faults) note(fault);
      const outcome =
        recorded.length > 0
          ? `The ${recorded.length} runs before ${batch[0]?.place} were recorded.`
          : 'Nothing was recorded.';
      if (faults.length > 0) throw new Error(`${outcome} (${(error as RunfeedError).code})`);
      if (recorded.length > 0) note(outcome);
      throw error;
    }
  }
  return recorded;
}

async function record(session: Session, options: Record<string, unknown>, file: string): Promise<void> {
  const { runfeed, output } = session;
  const given = Object.entries(FLAGS)
    .map(([field, flag]) => [field, options[flag.attributeName()]] as const)
    .filter(([, value]) => value !== undefined);
  const hasFlags = given.length > 0;
  if (hasFlags && file) throw new UsageError('Give a file or the flags of one run, not both.');
  if (hasFlags ? !options.status : !file && process.stdin.isTTY) {
    throw new UsageError('Give --status, a file, or JSON on standard input.');
  }
  const recorded = hasFlags
    ? [await runfeed.request<RunEnvelope>('POST', '/v1/runs', { body: Object.fromEntries(given) })]
    : await recordAll(session, readItems(await readText(file || '-')));
  if (recorded.length === 0) throw new UsageError('The input holds no run. Give --status, or JSON.');
  for (const run of recorded) await printEvent(output, run);
}

export function addRecord(program: Command): void {
  const command = program
    .command('record')
    .description('Record a run from flags, or many from JSON or JSON Lines')
    .argument('[file]', 'without it or flags, or with "-", standard input')
    .optionsGroup('One run:');
  for (const flag of Object.values(FLAGS)) command.addOption(flag);
  remote(command, record);
}
