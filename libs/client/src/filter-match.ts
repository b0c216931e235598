import { facetValue, FIELD_LIST, FILTERS, foldCase, splitWildcards } from './field-table.js';
import { alternativesOf } from './filter-text.js';
import type { FilterName, RunEnvelope } from './protocol.js';
import type { Filters } from './types.js';

const fieldOf = (name: string) => (Object.hasOwn(FILTERS, name) ? FILTERS[name as FilterName] : undefined);

const LABEL = 'label.';

/** Filters in which each list of alternatives is a sorted array, so that equal filters have equal JSON. */
export type ExactFilters = Record<string, string[] | string | number | boolean>;

/** Whether this filter is a list of alternatives that `matches` knows. */
export const isList = (name: string): boolean =>
  Boolean(fieldOf(name)) || (name.startsWith(LABEL) && !name.endsWith('[]'));

/** Reads filters as the server does. */
export function exactFilters(filters: Filters): ExactFilters {
  const given = Object.entries(filters).filter(([, value]) => value !== undefined && value !== null);
  const exact = given.map(([name, value]) => {
    if (!isList(name)) return [name, value];
    const hasOneCase = ['uuid', 'trace', 'flag'].includes(fieldOf(name)?.kind ?? '');
    return [
      name,
      alternativesOf(name, value)
        .map((each) => (hasOneCase ? each.toLowerCase() : each))
        .sort(),
    ];
  });
  return Object.fromEntries(exact) as ExactFilters;
}

/** Whether the server would pass this event through the filters. Only the server knows who may see it. */
export function matches(filters: ExactFilters, envelope: { type: string }): boolean {
  const event = envelope as Partial<RunEnvelope>;
  return Object.entries(filters).every(([name, wanted]) => {
    if (name === 'min_duration_ms') return (event.entry?.duration_ms ?? -1) >= Number(wanted);
    if (!isList(name)) return true;
    const [field, given] = [fieldOf(name), wanted as string[]];
    if (!field) return given.some((each) => each === event.labels?.[name.slice(LABEL.length)]);
    const other = FIELD_LIST.find((each) => each.name === field.also?.field);
    const found = [field, other ?? []].flat().flatMap((each) => facetValue(each, event, event.entry) ?? []) as string[];
    if (found.length === 0) return name === 'thread_id' && String(filters.include_unthreaded) === 'true';
    if (field.kind === 'search') return given.some((part) => found[0]?.includes(foldCase(part)));
    const [values, prefixes] = splitWildcards(field, given);
    return found.some((value) => values.includes(value) || prefixes.some((prefix) => value.startsWith(prefix)));
  });
}
