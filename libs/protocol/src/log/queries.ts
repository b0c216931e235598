import { z } from 'zod';
import { name, numberAsText, time, workspaceRef } from '../fields.js';
import { readDuration } from '../lengths.js';
import { LIMITS } from '../limits.js';
import { KINDS } from './field-schemas.js';
import { FILTER_NAMES, FILTERS, type FieldKind, type FilterName } from './field-table.js';
import { aboutFilter, ABOUT_WILDCARD, isLabelFilter, LABEL_PREFIX, type Filter } from './filters.js';

export const once = z.string({ error: 'Send it once.' });
export const flag = once.pipe(z.stringbool({ truthy: ['true'], falsy: ['false'], error: 'Must be true or false.' }));
export const wholeNumber = once.regex(/^\d+$/, 'Must be a whole number, 0 or more.').transform(Number);
export const pageSize = wholeNumber.pipe(z.number().max(LIMITS.pageItems, `At most ${LIMITS.pageItems}.`));

/** A filter takes any name, unless its values have a form that a typo would break. */
const FILTER_VALUES: Partial<Record<FieldKind, z.ZodType<string, string>>> = {
  status: KINDS.status.input,
  uuid: KINDS.uuid.input,
  trace: KINDS.trace.input,
  flag: z
    .string()
    .toLowerCase()
    .pipe(z.enum(['true', 'false'], 'Must be true or false.')),
};

export const labelKey = name.regex(/^[^,:}]/, 'A label whose key begins with ",", ":" or "}" cannot be searched.');

/** Reads a length in a URL, in milliseconds. Only a whole number with one letter is part of the API, as in `15m`. */
export const lengthOf = (text: string): number | undefined =>
  /^\d{1,6}[smhdw]$/.test(text) ? readDuration(text) : undefined;

/** A time, or how long before now, as in `-15m`. */
export const moment = once
  .overwrite((text) => {
    const before = text.startsWith('-') ? lengthOf(text.slice(1)) : undefined;
    return before === undefined ? text : new Date(Math.max(0, Date.now() - before)).toISOString();
  })
  .refine((text) => !/^-?\d+\s*[a-z]+$/i.test(text), {
    error: 'Must be a time, or such as -15m, -24h or -7d.',
    abort: true,
  })
  .pipe(time);

function filterValues(filter: FilterName | 'label'): z.ZodArray<z.ZodType<string, string>> {
  return z
    .array((filter !== 'label' && FILTER_VALUES[FILTERS[filter].kind]) || name)
    .min(1, 'Must not be empty.')
    .max(LIMITS.valuesPerFilter, `More than ${LIMITS.valuesPerFilter} values.`);
}

const oneOrSeveral = z.union([z.string(), z.array(z.string())]).transform((given) => [given].flat());

const listedValues = (filter: FilterName | 'label') =>
  oneOrSeveral.transform((given) => given.flatMap((values) => values.split(','))).pipe(filterValues(filter));
const literalValues = (filter: FilterName | 'label') => oneOrSeveral.pipe(filterValues(filter));

function filterParameters(filter: FilterName) {
  const { kind, wildcard } = FILTERS[filter];
  const listed =
    kind === 'search'
      ? literalValues(filter)
          .optional()
          .describe(`${aboutFilter(filter)} A comma is part of the text.`)
      : listedValues(filter)
          .optional()
          .describe(`Repeated or comma-separated values are alternatives.${wildcard ? ABOUT_WILDCARD : ''}`);
  return [
    [filter, listed],
    [`${filter}[]`, literalValues(filter).optional().describe(`Like ${filter}, but a comma is part of the value.`)],
  ] as [FilterParameter, z.ZodType][];
}

/** In JSON, a subject or a label's value may be a number, as it may in a run. */
const withNumbers = (values: z.ZodType<string[]>) =>
  z.preprocess(
    (given, context) => (Array.isArray(given) ? given.map((each) => numberAsText(each, context)) : given),
    values,
  );

const LABEL_VALUES = {
  listed: listedValues('label'),
  literal: literalValues('label'),
  json: withNumbers(filterValues('label')).nullish(),
};

type FilterParameter = FilterName | `${FilterName}[]`;

export const filterParameterFields = {
  ...(Object.fromEntries(FILTER_NAMES.flatMap(filterParameters)) as Record<
    FilterParameter,
    z.ZodOptional<z.ZodType<string[], string | string[]>>
  >),
  min_duration_ms: once
    .regex(/^\d{1,15}(\.\d+)?$/, 'Must be a number of milliseconds, 0 or more.')
    .transform(Number)
    .optional()
    .describe('Runs that took at least this long. There is also label.<key>, for the value of any label.'),
  include_unthreaded: flag.optional().describe('Lets events with no thread pass the thread_id filter.'),
};

type Given = Record<string, unknown>;

/** Checks the fields that a schema does not name. Those are `label.<key>`, and anything else is refused. */
function readLabels(
  given: Given,
  known: object,
  context: z.RefinementCtx,
  valuesOf: (field: string) => z.ZodType,
): void {
  const others = Object.keys(given).filter((field) => !Object.hasOwn(known, field));
  const [labels, keys] = [others.filter(isLabelFilter), others.filter((field) => !isLabelFilter(field))];
  if (keys.length > 0) context.addIssue({ code: 'unrecognized_keys', keys });
  if (labels.length > LIMITS.labelFilters) {
    return context.addIssue({ code: 'custom', path: ['label'], message: `More than ${LIMITS.labelFilters} labels.` });
  }
  for (const field of labels) {
    const values = valuesOf(field).safeParse(given[field]);
    const [fault] = (labelKey.safeParse(field.slice(LABEL_PREFIX.length)).error ?? values.error)?.issues ?? [];
    if (fault) context.addIssue({ ...fault, path: [field, ...fault.path] });
    given[field] = values.data ?? undefined;
  }
}

/** Moves the values of `name[]` to `name`, so that no reader of a query needs to know of the two spellings. */
function joinLiterals(query: Given, context: z.RefinementCtx): void {
  for (const [field, literals] of Object.entries(query).filter(([each]) => each.endsWith('[]'))) {
    const filter = field.slice(0, -2);
    delete query[field];
    if (!Array.isArray(literals) || !(filter in FILTERS || isLabelFilter(filter))) continue;
    const values = (query[filter] = [query[filter] ?? [], literals].flat());
    if (values.length > LIMITS.valuesPerFilter)
      context.addIssue({ code: 'custom', path: [filter], message: `More than ${LIMITS.valuesPerFilter} values.` });
  }
}

/** Completes a query schema that includes `filterParameterFields`. */
export function withFilters<Schema extends z.ZodObject>(schema: Schema): Schema {
  const valuesOf = (field: string): z.ZodType => (field.endsWith('[]') ? LABEL_VALUES.literal : LABEL_VALUES.listed);
  return schema.loose().superRefine((query, context) => {
    readLabels(query, schema.shape, context, valuesOf);
    joinLiterals(query, context);
  }) as z.ZodType as Schema;
}

export const workspaceQuery = z.strictObject({
  workspace: once.pipe(workspaceRef).optional().describe('For operators: the workspace to act in.'),
  _: z.unknown().optional().describe('Ignored; for defeating caches.'),
});

export const listQuery = workspaceQuery.extend({
  limit: pageSize.optional().describe('100 by default.'),
  cursor: once.optional().describe('The next_cursor of the page before.'),
});

export const filteredListQuery = withFilters(listQuery.extend(filterParameterFields));

export const RUN_ORDERS = ['started_at', 'ended_at'] as const;

export const runSearchFields = {
  order: once
    .pipe(z.enum(RUN_ORDERS))
    .optional()
    .describe(
      'started_at by default. With ended_at, only finished runs are listed, and since and until apply to that.',
    ),
  since: moment.optional().describe('Runs that started at this time or later. Also -15m, -24h or -7d.'),
  until: moment.optional().describe('Runs that started before this time.'),
  ...filterParameterFields,
};

export const runsQuery = withFilters(listQuery.extend(runSearchFields));

const followRuns = flag
  .optional()
  .describe("Applies a token's filter to runs, so that it also gets the steps and progress of those that it sees.");

export const eventsQuery = withFilters(
  workspaceQuery.extend({
    after_seq: once.optional().describe('Events after this one. 0 starts at the oldest that is kept.'),
    before_seq: once.optional().describe('Events before this one.'),
    limit: pageSize.optional().describe('The first so many of the window; 100 by default.'),
    last: pageSize.optional().describe('The last so many of the window.'),
    follow_runs: followRuns,
    ...filterParameterFields,
  }),
).refine((query) => query.limit === undefined || query.last === undefined, {
  path: ['last'],
  error: 'Contradicts limit. Send one of the two.',
});

const anyStreamQuery = workspaceQuery.extend({
  last_event_id: once.optional().describe('Stands in for the Last-Event-ID header.'),
  lastEventId: once.optional().describe('The same, as EventSource polyfills spell it.'),
  token: once.optional().describe('A token, for EventSource. A key is never accepted in a URL.'),
  follow_runs: followRuns,
});

export const streamQuery = withFilters(
  anyStreamQuery.extend({
    after_seq: once.optional().describe('Everything after this event. 0 starts at the oldest that is kept.'),
    from_head: flag.optional().describe('Only what is committed from now on. This is the default.'),
    control: flag.optional().describe('Adds the frames welcome, replay_complete, heartbeat and close.'),
    ...filterParameterFields,
  }),
);

export const threadQuery = anyStreamQuery.extend({
  control: flag.optional().describe('Adds the frames heartbeat and close.'),
});

export type ThreadQuery = z.output<typeof threadQuery>;
export type WorkspaceQuery = z.output<typeof workspaceQuery>;
export type ListQuery = z.output<typeof listQuery>;
export type RunsQuery = z.output<typeof runsQuery>;
export type EventsQuery = z.output<typeof eventsQuery>;
export type StreamQuery = z.output<typeof streamQuery>;

export const DEFAULT_PAGE_SIZE = 100;

/** A flag or a search seldom has alternatives, so one value needs no array. */
function jsonValues(filter: FilterName): z.ZodType<string[]> {
  const [{ kind }, values] = [FILTERS[filter], filterValues(filter)];
  if (kind === 'flag') return z.preprocess((given) => [given].flat().map(String), values);
  if (kind === 'search') return z.preprocess((given) => [given].flat(), values);
  return kind === 'subject' || kind === 'subjects' ? withNumbers(values) : values;
}

const filterField = (filter: FilterName) =>
  jsonValues(filter)
    .nullish()
    .transform((values) => values ?? undefined);

const filterFields = Object.fromEntries(FILTER_NAMES.map((filter) => [filter, filterField(filter)])) as Record<
  FilterName,
  ReturnType<typeof filterField>
>;

const filterShape = {
  ...filterFields,
  min_duration_ms: z
    .number()
    .min(0)
    .nullish()
    .transform((duration) => duration ?? undefined),
  include_unthreaded: z
    .boolean()
    .nullish()
    .transform((flag) => flag ?? undefined),
};

/** The filters as they appear in a request body. */
export const filterInput = z
  .looseObject(filterShape)
  .superRefine((filter, context) => readLabels(filter, filterShape, context, () => LABEL_VALUES.json))
  .refine((filter) => new TextEncoder().encode(JSON.stringify(filter)).length <= LIMITS.filterBytes, {
    error: `Larger than ${LIMITS.filterBytes / 1024} KiB. Use fewer values, or a trailing *.`,
  }) as z.ZodType as z.ZodType<Filter, Filter>;

export const filterReply = z.record(
  z.string(),
  z.union([z.array(z.string()), z.number(), z.boolean()]),
) as z.ZodType as z.ZodType<Filter>;
