import {
  ABOUT_FIELDS,
  facetValue,
  FIELD_LIST,
  FILTER_NAMES,
  FILTERS,
  foldCase,
  splitWildcards,
} from './field-table.js';
import type { FilteredField, FilterName } from './field-table.js';

export type TextFacet = FilteredField | 'started_by' | 'error_line';

/** The fields that decide who is shown an event. The log and run history have a column for each. */
export type Facets = { [facet in Exclude<TextFacet, 'visible_to'>]?: string } & {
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
const FACET_FIELDS = FIELD_LIST.filter(
  ({ name, filter }) => filter !== undefined || name === 'started_by' || name === 'error_line',
).map(({ name, kind, of, derive }) => ({ name, kind, of, derive }));

/** V8 turns an object that is given this many properties one by one into a dictionary, but not a copy of a parsed one. */
const BLANK_FACETS = JSON.parse(
  `{"duration_ms":null,"labelsText":null,${FACET_FIELDS.map(({ name }) => `"${name}":null`).join()}}`,
) as Record<string, unknown>;

/** All results share one V8 hidden class, which keeps the fan-out fast. */
export function facetsOf(envelope: FacetSource, labelsText?: string): Facets {
  const [facets, { entry }] = [{ ...BLANK_FACETS }, envelope];
  facets.duration_ms = entry?.duration_ms;
  facets.labelsText = labelsText;
  for (const field of FACET_FIELDS) facets[field.name] = facetValue(field, envelope, entry);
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

/**
 * The facet equals one of `values`, or starts with one of `prefixes`. `visible_to` only has to list a value, and
 * `search_text` to contain one.
 */
export interface TextCondition {
  facet: TextFacet;
  values: string[];
  prefixes: string[];
  /** Whether an event that lacks the facet passes. */
  orAbsent: boolean;
  /** An event also passes if this other facet equals one of `values`. */
  orFacet?: Exclude<TextFacet, 'visible_to'>;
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
  const field = FILTERS[name];
  const [values, prefixes] = splitWildcards(field, field.kind === 'search' ? alternatives.map(foldCase) : alternatives);
  return {
    facet: field.name,
    values,
    prefixes,
    orAbsent: name === 'thread_id' && filter.include_unthreaded === true,
    orFacet: field.also && !values.every(field.also.isEnough) ? (field.also.field as 'error_line') : undefined,
  };
}

/** Passes what an erasure of these subjects reaches: all that was made for one of them, or that one of them may see. */
export const namesSubjects = (subjects: string[]): TextCondition => ({
  facet: 'visible_to',
  values: subjects,
  prefixes: [],
  orAbsent: false,
  orFacet: 'key_name',
});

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
  const { facet, values, prefixes, orAbsent, orFacet } = condition;
  if (orFacet !== undefined && values.includes(event[orFacet] ?? '')) return true;
  if (facet === 'visible_to') return event.visible_to.some((subject) => values.includes(subject));
  const value = event[facet];
  if (value === undefined) return orAbsent;
  if (facet === 'search_text') return values.some((part) => value.includes(part));
  return values.includes(value) || prefixes.some((prefix) => value.startsWith(prefix));
}

export const ABOUT_WILDCARD = ' A trailing * matches any ending, and a trailing \\* is a star.';

/** Describes a filter's values in a sentence or two. */
export function aboutFilter(filter: FilterName): string {
  const { name, wildcard } = FILTERS[filter];
  return `${ABOUT_FIELDS[name]?.filter ?? `Values of ${name}`}.${wildcard ? ABOUT_WILDCARD : ''}`;
}
