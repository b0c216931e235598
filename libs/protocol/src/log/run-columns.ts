// A run is stored as columns, one for each field. This writes an event's columns and a run's envelope, and gives the same
// envelope back from the columns, byte for byte.
import { FIELD_LIST, fieldValue, type FieldKind, type FieldName, type NamedField } from './field-table.js';

/** A run's fields by name, with those of its entry among the others. */
export type RunValues = { [name in FieldName]?: unknown };

/** These are stored as their JSON text, since a text column cannot hold U+0000 or half a surrogate pair. */
const AS_JSON: FieldKind[] = ['text', 'labels', 'progress', 'measures'];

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
const WITHOUT_FILTER: FieldName[] = ['workspace_id', 'started_by', 'error_line'];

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

/** Text that JSON spells as it is. */
const NEEDS_NO_ESCAPES = /^[ !#-[\]-~]*$/;

function addFields(parts: string[], columns: Column[], values: unknown[]): void {
  let separator = '';
  for (const { isJson, key, index } of columns) {
    const value = values[index];
    if (value === undefined || value === null) continue;
    if (isJson) parts.push(separator, key, value as string);
    else if (typeof value === 'string' && NEEDS_NO_ESCAPES.test(value)) parts.push(separator, key, '"', value, '"');
    else parts.push(separator, key, JSON.stringify(value));
    separator = ',';
  }
}

/** Gives a run's envelope after `ts`, from the values of its `COLUMNS`. `join` makes one string, where `+` makes a tree. */
export function bodyOfRun(values: unknown[]): string {
  const parts: string[] = [];
  addFields(parts, HEAD, values);
  parts.push(',"entry":{');
  addFields(parts, ENTRY, values);
  parts.push('}}');
  return parts.join('');
}

const GIVEN_COLUMNS = new Map(COLUMNS.filter(({ derive }) => !derive).map((column) => [column.name as string, column]));
const DERIVED_COLUMNS = COLUMNS.filter(({ derive }) => derive);

/** A run has few of the fields, so this walks those that it has. */
export function valuesOfRun(run: RunValues): unknown[] {
  const values = COLUMNS.map((): unknown => undefined);
  for (const name in run) {
    const value = run[name as FieldName];
    const column = value === undefined || value === null ? undefined : GIVEN_COLUMNS.get(name);
    if (column) values[column.index] = column.isJson ? JSON.stringify(value) : value;
  }
  for (const column of DERIVED_COLUMNS) values[column.index] = fieldValue(column, run, run);
  return values;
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
