// Writes runs as the lines of a file, for a download and for a scheduled export alike.
import { FIELD_LIST, FIELDS, onOneLine, runJsonOf, type Export, type Run } from '#protocol';
import { csvCell } from '#saved-queries';

export interface FileOptions {
  format: Export['format'];
  bom?: boolean;
}

/** Every file has all columns, and a new field comes last, so a loader's table keeps fitting. */
const COLUMNS = [
  'id',
  'seq',
  'updated_at',
  'cause',
  ...FIELD_LIST.flatMap(({ name, of }) => (of && name !== 'run_id' ? name : [])),
];

/** Labels, measures, progress and `visible_to` are JSON in their cells. */
function cellOf(value: unknown): string {
  if (value === undefined) return '';
  if (typeof value === 'number' || typeof value === 'boolean') return String(value);
  return csvCell(typeof value === 'string' ? value : JSON.stringify(value));
}

function csvLine(envelope: string): string {
  const run = JSON.parse(runJsonOf(envelope)) as Run & Record<string, unknown>;
  run.cause = FIELDS.cause.derive(run, run);
  return `${COLUMNS.map((column) => cellOf(run[column])).join()}\r\n`;
}

const jsonLine = (envelope: string): string => `${onOneLine(runJsonOf(envelope))}\n`;

/** Returns the number of runs. The next piece is not read until `write` has taken the last. */
export async function writeRuns(
  pieces: AsyncIterable<string[]>,
  { format, bom }: FileOptions,
  write: (text: string) => Promise<void> | void,
): Promise<number> {
  let count = 0;
  if (format === 'csv') await write(`${bom ? '\uFEFF' : ''}${COLUMNS.join()}\r\n`);
  for await (const envelopes of pieces) {
    count += envelopes.length;
    await write(envelopes.map(format === 'csv' ? csvLine : jsonLine).join(''));
  }
  return count;
}
