// The one table of a run's fields. Schemas, envelopes, columns, filters, groupings, the index of terms and the match in
// memory all derive from it. It imports no library, because the client's hooks and the console bundle it.
import { causeOfMessage, firstLineOf, isOwnCause, storable } from './cause.js';

/** Decides a field's schema and the type of its column. */
export type FieldKind =
  | 'name'
  | 'slug'
  | 'subject'
  | 'subjects'
  | 'uuid'
  | 'trace'
  | 'traceparent'
  | 'status'
  | 'count'
  | 'ordinal'
  | 'duration'
  | 'timeout'
  | 'time'
  | 'text'
  | 'flag'
  | 'search'
  | 'labels'
  | 'measures'
  | 'progress';

/** What a derived field may be made from. */
export interface FieldSource {
  name?: string;
  query?: string;
  traceparent?: string;
  status?: string;
  code?: string;
  error?: string;
}

export interface Field {
  kind: FieldKind;
  /** Where an envelope has it: among the fields of any event, among those of a run, or in a run's `entry`. */
  of?: 'event' | 'run' | 'entry';
  /** Computes a field that no envelope has. */
  derive?: (event: FieldSource, entry?: FieldSource) => string | undefined;
  /** A writer gives it with the run. With `finish`, it may give it again with the finish. */
  given?: 'start' | 'finish';
  /** The name of its filter, if it has one. The log then has a column for it too. */
  filter?: string;
  /** Whether a filter's trailing `*` matches any ending. */
  wildcard?: true;
  /** A filter's values also match this other field, unless `isEnough` says that a value can match nothing more there. */
  also?: { field: string; isEnough: (value: string) => boolean };
  /** Whether statistics can be grouped by it, under the name of its filter. */
  groups?: true;
  /** Its column, if that has another name. */
  column?: string;
  /** An expression over other columns, for a derived field that is not stored. */
  sql?: string;
}

/** Why a run failed: its code, or else what its error says. */
function causeOf(_event: FieldSource, entry?: FieldSource): string | undefined {
  return entry?.status === 'error' ? (entry.code ?? causeOfMessage(entry.error ?? '')) : undefined;
}

/** The exact first line of a failed run's error. It is left out if the run has a code, or if the line is also its cause. */
function errorLineOf(_event: FieldSource, entry?: FieldSource): string | undefined {
  const line = entry?.status === 'error' && !entry.code ? firstLineOf(entry.error ?? '') : undefined;
  return line === undefined || isOwnCause(line) ? undefined : line;
}

/** Node folds the letter case for every store, since a database's own rule depends on its locale. */
export const foldCase = (text: string): string => text.toUpperCase();

function searchTextOf(event: FieldSource, entry?: FieldSource): string | undefined {
  const title = event.name ?? event.query;
  if (entry?.error) return foldCase(`${title ?? ''}\n${storable(entry.error)}`);
  return entry && title && foldCase(title);
}

/**
 * A new field goes at the end. This is the order in which a stored run's envelope is given back, and that of the columns of
 * PostgreSQL's type `draft`.
 */
export const FIELDS = {
  workspace_id: { kind: 'name', of: 'event' },
  actor: { kind: 'name', of: 'event' },
  visible_to: { kind: 'subjects', of: 'event', given: 'start', filter: 'subject', groups: true },
  traceparent: { kind: 'traceparent', of: 'event', given: 'finish' },
  run_id: { kind: 'uuid', of: 'event', filter: 'run_id' },
  thread_id: { kind: 'name', of: 'event', given: 'start', filter: 'thread_id' },
  type: { kind: 'name', of: 'event', filter: 'type', wildcard: true },
  source: { kind: 'slug', of: 'run', given: 'start', filter: 'source', groups: true },
  name: { kind: 'name', of: 'run', given: 'start', filter: 'name', wildcard: true, groups: true },
  kind: { kind: 'name', of: 'run', given: 'start', filter: 'kind', groups: true },
  query: { kind: 'name', of: 'run', given: 'start', filter: 'query', groups: true },
  version: { kind: 'count', of: 'run', given: 'start' },
  connection_name: { kind: 'name', of: 'run', given: 'start', filter: 'connection', groups: true },
  timeout_seconds: { kind: 'timeout', of: 'run', given: 'start' },
  started_by: { kind: 'name', of: 'run' },
  parent_run_id: { kind: 'uuid', of: 'run', given: 'start', filter: 'parent_run_id' },
  attempt: { kind: 'ordinal', of: 'run', given: 'start' },
  cancel_requested_at: { kind: 'time', of: 'run' },
  cancel_reason: { kind: 'text', of: 'run' },
  progress: { kind: 'progress', of: 'run' },
  labels: { kind: 'labels', of: 'run', given: 'finish' },
  status: { kind: 'status', of: 'entry', given: 'finish', filter: 'status', groups: true },
  rows: { kind: 'count', of: 'entry', given: 'finish' },
  duration_ms: { kind: 'duration', of: 'entry', given: 'finish' },
  error: { kind: 'text', of: 'entry', given: 'finish' },
  code: { kind: 'name', of: 'entry', given: 'finish', filter: 'code', groups: true },
  started_at: { kind: 'time', of: 'entry', given: 'start', column: 'given_started_at' },
  ended_at: { kind: 'time', of: 'entry', given: 'finish', column: 'given_ended_at' },
  key_name: { kind: 'subject', of: 'entry', given: 'start', filter: 'key', groups: true },
  title: {
    kind: 'name',
    derive: (event) => event.name ?? event.query,
    sql: 'coalesce(name, query)',
    filter: 'title',
    wildcard: true,
    groups: true,
  },
  cause: {
    kind: 'name',
    derive: causeOf,
    filter: 'cause',
    also: { field: 'error_line', isEnough: isOwnCause },
    groups: true,
  },
  trace_id: { kind: 'trace', derive: (event) => event.traceparent?.slice(3, 35), filter: 'trace_id' },
  measures: { kind: 'measures', of: 'entry', given: 'finish' },
  will_retry: { kind: 'flag', of: 'entry', given: 'finish', filter: 'will_retry', groups: true },
  error_line: { kind: 'name', derive: errorLineOf },
  search_text: { kind: 'search', derive: searchTextOf, filter: 'q' },
} as const satisfies Record<string, Field>;

export type FieldName = keyof typeof FIELDS;

/** The names of the fields whose row in the table has these properties. */
export type FieldsWith<Properties> = {
  [Name in FieldName]: (typeof FIELDS)[Name] extends Properties ? Name : never;
}[FieldName];

export type FilteredField = FieldsWith<{ filter: string }>;
export type FilterName = (typeof FIELDS)[FilteredField]['filter'];

export type NamedField<Name = FieldName> = Field & { name: Name };

export const FIELD_LIST = Object.entries(FIELDS).map(([name, field]) => ({ ...field, name }) as NamedField);

/** The fields that have a filter, by that filter's name. */
export const FILTERS = Object.fromEntries(
  FIELD_LIST.flatMap((field) => (field.filter ? [[field.filter, field]] : [])),
) as Record<FilterName, NamedField<FilteredField>>;

/** Beside these filters there are `label.<key>` and `min_duration_ms`. */
export const FILTER_NAMES = Object.keys(FILTERS) as FilterName[];

/** Reads a field of any event. Only a run has an entry. */
export function fieldValue({ name, of, derive }: NamedField, event: object, entry?: object): unknown {
  return derive
    ? derive(event, entry)
    : ((of === 'entry' ? entry : event) as Record<string, unknown> | undefined)?.[name];
}

/** Reads a field as filters and groups see it. There a run's flag is the text `true` or `false`, even if it was left out. */
export function facetValue(field: NamedField, event: object, entry?: object): unknown {
  const value = fieldValue(field, event, entry);
  return field.kind === 'flag' ? entry && String(value === true) : value;
}

/** Splits a filter's values at a trailing `*`, which matches any ending. A trailing `\*` is a star. */
export function splitWildcards({ wildcard }: Field, given: readonly string[]): [values: string[], prefixes: string[]] {
  const isPrefix = (value: string): boolean => wildcard === true && /(?<!\\)\*$/.test(value);
  return [
    given.filter((value) => !isPrefix(value)).map((value) => (wildcard ? value.replace(/\\\*$/, '*') : value)),
    given.filter(isPrefix).map((value) => value.slice(0, -1)),
  ];
}

/** What each field means, for the API's documents, the command line's help and MCP. The client's bundle leaves this out. */
export const ABOUT_FIELDS: Partial<Record<FieldName, { input?: string; output?: string; filter?: string }>> = {
  visible_to: {
    input: 'Subjects that may see it: ["*"] is everyone, [] is admins only.',
    filter: 'Subjects that visible_to lists',
  },
  traceparent: { input: 'The W3C trace context, in place of the header\'s. "" is none.' },
  run_id: { filter: 'Ids of runs' },
  thread_id: { filter: 'Ids of threads' },
  type: { filter: 'Event types, such as run.started, run.step, run.finished, query.run, app or change' },
  source: {
    input: '"rest" (the default), "mcp", "export", or a slug of your own.',
    filter: 'rest, mcp, export or your own',
  },
  name: { filter: 'Names of runs or events' },
  kind: { filter: 'Kinds of run' },
  query: { input: 'The name of a query, not its text.', filter: 'Names of queries' },
  connection_name: { filter: 'Names of connections' },
  timeout_seconds: {
    input: 'A running run is abandoned after this long without a write. 600 by default.',
    output: 'Of a run that was started as running.',
  },
  started_by: { output: 'The key that started the run, if another ended it.' },
  parent_run_id: {
    input: 'The run that this is a child or a retry of. It gives its thread and visibility.',
    filter: 'Ids of runs, for their children and retries',
  },
  attempt: {
    input: 'From 1. A retry names its first attempt as its parent.',
    output: "From 1. A retry's parent is its first attempt.",
  },
  labels: { input: 'A number is read as its text, and a label that is null is left out.' },
  progress: { output: 'The latest that was reported.' },
  status: { filter: 'success, error, cancelled or running' },
  code: { filter: 'Error codes' },
  ended_at: {
    input: 'By default started_at plus duration_ms if both are given, else its commit. Never after its commit.',
    output: 'In an event, only if its writer gave it, or the started_at of a long run.',
  },
  key_name: {
    input: 'The subject on whose behalf an admin records.',
    filter: 'Names of the keys or subjects that runs were made for, never a secret',
  },
  title: { filter: 'The name, or the query if there is none' },
  cause: { filter: 'Why a run failed: its code, or else its error with <*> for numbers, ids and times' },
  trace_id: { filter: 'Ids of traces' },
  measures: {
    input: 'Up to 16 named numbers, which statistics can sum. A finish adds its own to those of the start.',
    output: 'Named numbers. Once an agent run is sealed, they include its token counts.',
  },
  will_retry: {
    input: 'True for a failed attempt that is not the last.',
    filter: 'true for failed attempts that are retried, false for all other runs',
  },
  search_text: { filter: "Text anywhere in a run's title or error, in any letter case" },
};
