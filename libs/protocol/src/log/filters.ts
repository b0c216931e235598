import { ABOUT_FIELDS, fieldValue, FILTER_NAMES, FILTERS, type FilteredField, type FilterName } from './field-table.js';

export type TextFacet = FilteredField | 'started_by';

/** The fields that decide who is shown an event. The log and run history have a column for each. */
export type Facets = { [facet in TextFacet]?: string } & {
  type: string;
  visible_to: readonly string[];
  duration_ms?: number;
  /** A run's labels as they stand in its envelope. As an object they could take fifty times the memory. */
  labelsText?: string;
};

export type FacetSource = Pick<Facets, 'type' | 'visible_to' | 'run_id' | 'started_by'> & {
  entry?: { duration_ms?: number };
};

/** These all have the same properties, which keeps the loop over them fast. */
const FILTERED_FIELDS = Object.values(FILTERS).map(({ name, kind, of, derive }) => ({ name, kind, of, derive }));

/**
 * Sets every field in the same order, so that all results share one V8 hidden class, which keeps the fan-out fast. In
 * Node 20 this holds for up to 15 filtered fields. With more, V8 turns the object into a dictionary.
 */
export function facetsOf(envelope: FacetSource, labelsText?: string): Facets {
  const { visible_to, started_by, entry } = envelope;
  const facets: Record<string, unknown> = { visible_to, started_by, duration_ms: entry?.duration_ms, labelsText };
  for (const field of FILTERED_FIELDS) facets[field.name] = fieldValue(field, envelope, entry);
  return facets as Facets;
}

export const LABEL_PREFIX = 'label.';
export type LabelFilter = `label.${string}`;
export const isLabelFilter = (name: string): name is LabelFilter => name.startsWith(LABEL_PREFIX);

export type Filter = { [name in FilterName]?: string[] } & {
  [label: LabelFilter]: string[] | undefined;
  min_duration_ms?: number;
  include_unthreaded?: boolean;
};

/** The facet equals one of `values`, or starts with one of `prefixes`. */
export interface TextCondition {
  facet: TextFacet;
  values: string[];
  prefixes: string[];
  /** Whether an event that lacks the facet passes. */
  orAbsent: boolean;
}

/** The label has one of `values`. `keyText` and `valueTexts` are the same as they stand in an envelope. */
export interface LabelCondition {
  facet: 'label';
  key: string;
  values: string[];
  keyText: string;
  valueTexts: string[];
}

/** One filter, ready to evaluate. */
export type Condition = TextCondition | LabelCondition | { facet: 'duration_ms'; atLeast: number };

function textCondition(name: FilterName, filter: Filter): TextCondition | [] {
  const alternatives = filter[name];
  if (!alternatives) return [];
  const { name: facet, wildcard = false } = FILTERS[name];
  const isPrefix = (value: string): boolean => wildcard && value.endsWith('*');
  return {
    facet,
    values: alternatives.filter((value) => !isPrefix(value)),
    prefixes: alternatives.filter(isPrefix).map((value) => value.slice(0, -1)),
    orAbsent: name === 'thread_id' && filter.include_unthreaded === true,
  };
}

function labelCondition(name: LabelFilter, values: string[] | undefined): LabelCondition | [] {
  if (!values) return [];
  const key = name.slice(LABEL_PREFIX.length);
  const valueTexts = values.map((value) => JSON.stringify(value));
  return { facet: 'label', key, values, keyText: `${JSON.stringify(key)}:`, valueTexts };
}

export function conditionsOf(filter: Filter): Condition[] {
  const atLeast = filter.min_duration_ms;
  return [
    ...FILTER_NAMES.flatMap((name) => textCondition(name, filter)),
    ...Object.keys(filter).flatMap((name) => (isLabelFilter(name) ? labelCondition(name, filter[name]) : [])),
    ...(atLeast === undefined ? [] : [{ facet: 'duration_ms', atLeast } as const]),
  ];
}

/**
 * A quote inside a JSON string is escaped, so a quote after a brace or comma opens a string, or else closes one. In
 * that case a colon, comma or brace follows it, and the schemas let no key that is searched for begin with those.
 */
function hasLabel({ keyText, valueTexts }: LabelCondition, labels: string): boolean {
  const first = labels.startsWith(keyText, 1);
  const at = first ? 0 : labels.indexOf(`,${keyText}`);
  return at !== -1 && valueTexts.some((text) => labels.startsWith(text, at + 1 + keyText.length));
}

export function holds(condition: Condition, event: Facets): boolean {
  if (condition.facet === 'label') return event.labelsText !== undefined && hasLabel(condition, event.labelsText);
  if (condition.facet === 'duration_ms') return (event.duration_ms ?? -1) >= condition.atLeast;
  const { facet, values, prefixes, orAbsent } = condition;
  const value = event[facet];
  if (value === undefined) return orAbsent;
  return values.includes(value) || prefixes.some((prefix) => value.startsWith(prefix));
}

/** Describes a filter's values in a sentence or two. */
export function aboutFilter(filter: FilterName): string {
  const { name, wildcard } = FILTERS[filter];
  return `${ABOUT_FIELDS[name]?.filter ?? `Values of ${name}`}.${wildcard ? ' A trailing * matches any ending.' : ''}`;
}
