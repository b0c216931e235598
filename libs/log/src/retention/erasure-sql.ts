// What an erasure does to a row that has `key_name` and `visible_to`, for every table that holds events or runs.
import type { Queryable, SubjectErasure } from '#postgres';
import { ERASED_NAME, withoutSubject } from '#protocol';

/** These are `$1` to `$4` in the conditions below. */
export const erasureValues = (workspaceId: string, { subject, through, leaving }: SubjectErasure): unknown[] => [
  workspaceId,
  subject,
  through,
  leaving ?? null,
];

/** Whether others than these subjects may see the row. It is false if the list is null. */
export const isSharedSql = (subjects: string): string => `coalesce(not visible_to <@ ${subjects}, false)`;

/** The same rule for an event that is in memory. */
export const isKept = (visibleTo: readonly string[], { leaving }: SubjectErasure): boolean =>
  leaving !== undefined && visibleTo.some((subject) => !leaving.includes(subject));

export const IS_KEPT = isSharedSql('$4::text[]');
export const NAMES_SUBJECT = `(key_name = $2 or $2 = any (visible_to))`;
export const IS_SUBJECTS_RUN = `${NAMES_SUBJECT} and coalesce(start_seq, seq) <= $3`;

/** Whether a table's copy of an event is erased: by itself, or with its run, whenever it was written. */
export const isErasedCopySql = (table: string): string => `workspace_id = $1 and (
  (seq <= $3 and ${NAMES_SUBJECT} and not ${IS_KEPT})
  or (type <> 'app' and exists (select from runfeed.find_run(${table}.run_id) where ${IS_SUBJECTS_RUN} and not ${IS_KEPT})))`;

/** Whether a table's copy of an event is kept, and may name the subject. */
export const isKeptCopySql = (table: string): string => `workspace_id = $1 and ${IS_KEPT} and (
  (seq <= $3 and ${NAMES_SUBJECT}) or exists (select from runfeed.find_run(${table}.run_id) where ${IS_SUBJECTS_RUN}))`;

/** Whether a stored filter has one of these subjects as a subject, a key or a label's value. The arguments are SQL. */
export const namesSubjectSql = (filter: string, subjects: string): string => `exists (
  select from jsonb_each(nullif(${filter}, 'null')) where (key in ('subject', 'key') or key ^@ 'label.') and value ?| ${subjects})`;

/** Assignments that take a subject, given as SQL, off `visible_to` and off these columns of names. */
export function withoutSubjectSql(subject: string, names: string[]): string {
  const renamed = names.map((name) => `${name} = case ${name} when ${subject} then '${ERASED_NAME}' else ${name} end`);
  return [`visible_to = array_remove(visible_to, ${subject})`, ...renamed].join();
}

/** This bounds a step's memory: 200 envelopes of the largest size take 13 MiB. */
export const ENVELOPES_AT_ONCE = 200;

export interface StoredEnvelopes {
  table: string;
  /** `envelope` by default. */
  column?: string;
  /** Whether the column holds only an envelope's text after `ts`. */
  isBody?: boolean;
  /** The table's columns of names, if it has `visible_to`. */
  names?: string[];
  /** Selects the `ctid` of each row. */
  rows: string;
  values: unknown[];
}

/** Takes a subject off stored envelopes. It starts over if a row has changed meanwhile, as by another subject's erasure. */
export async function takeSubjectOff(db: Queryable, subject: string, stored: StoredEnvelopes): Promise<void> {
  const { table, column = 'envelope', isBody, names, rows, values } = stored;
  const rewrite = (text: string): string =>
    isBody ? withoutSubject(`{${text}`, subject).slice(1) : withoutSubject(text, subject);
  // A row's place may be used again, and its xmin tells whether it still is the same row.
  const sameRows = `unnest($1::tid[], $2::text[], $3::text[]) given (place, version, text)
    where t.ctid = any ($1::tid[]) and t.ctid = place and t.xmin::text = version`;
  const found = await db.query<{ place: string; version: string }>(
    `select ctid::text as place, xmin::text as version from runfeed.${table}
     where ctid = any (array(${rows})) and ${column} is not null`,
    values,
  );
  for (let at = 0; at < found.length; at += ENVELOPES_AT_ONCE) {
    const some = found.slice(at, at + ENVELOPES_AT_ONCE);
    const read = await db.query<{ place: string; version: string; text: string }>(
      `select place::text, version, t.${column} as text from runfeed.${table} t, ${sameRows}`,
      [some.map(({ place }) => place), some.map(({ version }) => version), null],
    );
    const changed = read.flatMap((row) => {
      const text = rewrite(row.text);
      return text === row.text ? [] : { ...row, text };
    });
    const columns = (['place', 'version', 'text'] as const).map((name) => changed.map((row) => row[name]));
    const written = await db.query(
      `update runfeed.${table} t set ${column} = given.text ${names ? `, ${withoutSubjectSql('$4::text', names)}` : ''}
       from ${sameRows} returning 1`,
      names ? [...columns, subject] : columns,
    );
    if (read.length < some.length || written.length < changed.length) return takeSubjectOff(db, subject, stored);
  }
}
