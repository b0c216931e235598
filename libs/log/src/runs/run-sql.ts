// How other code selects from the table of runs.
import { COLUMNS, envelopeOfRow, Problem, type FieldName, type RunHead, type RunRow } from '#protocol';

/** Selects a time as milliseconds since 1970. A float has room for those of any year up to 9999. */
export const millisecondsSql = (time: string): string => `(date_part('epoch', ${time}) * 1000)::bigint`;

function rowSql(without: FieldName[]): string {
  const columns = COLUMNS.map(({ name, kind, column, derive }) =>
    derive || without.includes(name) ? 'null' : kind === 'time' ? millisecondsSql(column) : column,
  );
  return `json_build_array(seq, event_id, ${millisecondsSql('updated_at')}, ${columns.join()})`;
}

/** Selects a run as one value, a `RunRow`, which `envelopeOfRow` turns into the run's latest envelope. */
export const RUN_ROW = rowSql([]);

/** The same without the labels and the error, either of which may be large. `headOfRow` reads it. */
export const RUN_HEAD_ROW = rowSql(['labels', 'error']);

/** Whether a run of the table `table` is finished and its event has expired. It may then leave PostgreSQL, unless it is recalled. */
export const mayLeaveSql = (table: string): string =>
  `${table}.ended_at is not null and ${table}.seq <= (select floor_seq from runfeed.workspaces where id = ${table}.workspace_id)`;

export const headOfRow = (row: RunRow): RunHead => JSON.parse(envelopeOfRow(row)) as RunHead;

/** Selects `run`, which is null for each row that would start beyond `maxBytes`. The first row always fits. */
export function runWithin(maxBytes: number, orderBy: string): string {
  return `case when sum(bytes) over (order by ${orderBy}) - bytes < ${maxBytes} then ${RUN_ROW} end as run`;
}

export function runNotFound(index?: number): Problem {
  return new Problem('not_found', 'There is no such run, or this key may not see it. Check its id.', { index });
}

export function parentNotFound(index?: number): Problem {
  const [field, detail] = ['parent_run_id', 'There is no such run, or this key may not see it.'];
  return new Problem('not_found', `${field}: ${detail}`, { index, errors: [{ index, field, detail }] });
}
