// A run is stored as columns, one for each field. This writes a run's envelope and its columns, and gives the same
// envelope back from them, byte for byte.
import { FIELD_LIST, fieldValue, type FieldKind, type FieldName, type NamedField } from './field-table.js';

/** A run's fields by name, with those of its entry among the others. */
export type RunValues = { [name in FieldName]?: unknown };

/** These are stored as their JSON text, since a text column cannot hold U+0000 or half a surrogate pair. */
const AS_JSON: FieldKind[] = ['text', 'labels', 'progress'];

export interface RunColumn extends NamedField {
  column: string;
  isJson: boolean;
}

/** Gives every row the same properties, which keeps the loops over them fast. */
const columnOf = ({ name, kind, of, derive, column = name }: NamedField): RunColumn => ({
  name,
  kind,
  of,
  derive,
  column,
  isJson: AS_JSON.includes(kind),
});

/** The columns that make up an envelope, in its order. */
export const ENVELOPE_COLUMNS = FIELD_LIST.filter(({ of }) => of).map(columnOf);

const DERIVED_COLUMNS = FIELD_LIST.filter(({ derive, sql }) => derive && !sql).map(columnOf);

/** The columns that the log has for any event, beside those of `workspace_id`, `duration_ms` and `labels`. */
export const EVENT_COLUMNS = FIELD_LIST.filter(
  ({ name, filter, sql }) => (filter && !sql) || name === 'visible_to' || name === 'started_by',
).map(columnOf);

/** Joins the JSON texts of a run's fields into its envelope after `ts`. */
function bodyOf(jsonOf: (field: RunColumn, index: number) => string | undefined): string {
  let [head, entry] = ['', ''];
  ENVELOPE_COLUMNS.forEach((field, index) => {
    const json = jsonOf(field, index);
    if (json === undefined) return;
    if (field.of === 'entry') entry += `${entry && ','}"${field.name}":${json}`;
    else head += `"${field.name}":${json},`;
  });
  return `${head}"entry":{${entry}}}`;
}

/** Writes the values of these columns as members of a JSON object, each after a comma. */
export function columnsOf(fields: RunColumn[], event: object, entry?: object): string {
  let columns = '';
  for (const field of fields) {
    const value = fieldValue(field, event, entry) ?? undefined;
    if (value !== undefined) columns += `,"${field.column}":${JSON.stringify(value)}`;
  }
  return columns;
}

export function writeRun(values: RunValues): { body: string; columns: string } {
  let columns = columnsOf(DERIVED_COLUMNS, values, values);
  const body = bodyOf(({ name, column, isJson }) => {
    const value = values[name] ?? undefined;
    if (value === undefined) return undefined;
    const json = JSON.stringify(value);
    columns += `,"${column}":${isJson ? JSON.stringify(json) : json}`;
    return json;
  });
  return { body, columns };
}

/** A stored run: the `seq`, `id` and `ts` of its latest event, then its `ENVELOPE_COLUMNS`. Times are in milliseconds. */
export type RunRow = [seq: number, id: string, ts: number, ...columns: unknown[]];

export function envelopeOfRow([seq, id, ts, ...columns]: RunRow): string {
  const body = bodyOf(({ kind, isJson }, index) => {
    const value = columns[index] ?? undefined;
    if (value === undefined || isJson) return value as string | undefined;
    return JSON.stringify(kind === 'time' ? new Date(value as number) : value);
  });
  return envelopeOf({ id, body }, seq, new Date(ts).toISOString());
}

/** Builds the same text that the SQL function `append` stores, so the database need not send it back. */
export function envelopeOf({ id, body }: { id: string; body: string }, seq: number, ts: string): string {
  return `{"seq":${seq},"id":"${id}","ts":"${ts}",${body}`;
}
