// A run is stored as columns, one for each field. This writes an event's columns and a run's envelope, and gives the same
// envelope back from the columns, byte for byte.
import { FIELD_LIST, fieldValue, type FieldKind, type FieldName, type NamedField } from './field-table.js';

/** A run's fields by name, with those of its entry among the others. */
export type RunValues = { [name in FieldName]?: unknown };

/** These are stored as their JSON text, since a text column cannot hold U+0000 or half a surrogate pair. */
const AS_JSON: FieldKind[] = ['text', 'labels', 'progress'];

export interface Column extends NamedField {
  column: string;
  isJson: boolean;
  /** Whether an event that is no run has it too. */
  ofAnyEvent: boolean;
  /** Its place in `COLUMNS`. */
  index: number;
  /** What stands before its value in an envelope. */
  key: string;
}

/** Any event has a column for each field that has a filter, and for these. */
const WITHOUT_FILTER: FieldName[] = ['workspace_id', 'visible_to', 'started_by'];

/** Every field that is stored. They all have the same properties, which keeps the loops over them fast. */
export const COLUMNS: Column[] = FIELD_LIST.filter(({ sql }) => !sql).map(
  ({ name, kind, of, derive, filter, column = name }, index) => ({
    name,
    kind,
    of,
    derive,
    column,
    isJson: AS_JSON.includes(kind),
    ofAnyEvent: filter !== undefined || WITHOUT_FILTER.includes(name),
    index,
    key: `"${name}":`,
  }),
);

/** `outlineOf` looks for the labels right before the entry. */
const HEAD = COLUMNS.filter(({ of }) => of === 'event' || of === 'run').sort(
  (a, b) => Number(a.name === 'labels') - Number(b.name === 'labels'),
);
const ENTRY = COLUMNS.filter(({ of }) => of === 'entry');

function jsonOf({ isJson, key }: Column, value: unknown): string {
  return value === undefined || value === null ? '' : `,${key}${isJson ? (value as string) : JSON.stringify(value)}`;
}

/** Gives a run's envelope after `ts`, from the values of its `COLUMNS`. */
export function bodyOfRun(values: unknown[]): string {
  let [head, entry] = ['', ''];
  for (const column of HEAD) head += jsonOf(column, values[column.index]);
  for (const column of ENTRY) entry += jsonOf(column, values[column.index]);
  return `${head.slice(1)},"entry":{${entry.slice(1)}}}`;
}

export function valuesOfRun(run: RunValues): unknown[] {
  return COLUMNS.map((column) => {
    const value = fieldValue(column, run, run) ?? undefined;
    return column.isJson ? JSON.stringify(value) : value;
  });
}

export const valuesOfEvent = (event: object): unknown[] =>
  COLUMNS.map((column) => (column.ofAnyEvent ? fieldValue(column, event) : undefined));

/** A stored run: the `seq`, `id` and `ts` of its latest event, then its `COLUMNS`. Times are in milliseconds. */
export type RunRow = [seq: number, id: string, ts: number, ...columns: unknown[]];

export function envelopeOfRow([seq, id, ts, ...values]: RunRow): string {
  const body = bodyOfRun(
    values.map((value, index) =>
      COLUMNS[index]?.kind === 'time' && value !== null ? new Date(value as number) : value,
    ),
  );
  return envelopeOf({ id, body }, seq, new Date(ts).toISOString());
}

/** Builds the same text that the SQL function `append` stores, so the database need not send it back. */
export function envelopeOf({ id, body }: { id: string; body: string }, seq: number, ts: string): string {
  return `{"seq":${seq},"id":"${id}","ts":"${ts}",${body}`;
}
