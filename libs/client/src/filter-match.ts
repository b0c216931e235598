import { fieldValue, FILTERS } from './field-table.js';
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
    const values = Array.isArray(value) ? value.map(String) : String(value).split(',');
    const isHex = ['uuid', 'trace'].includes(fieldOf(name)?.kind ?? '');
    return [name, values.map((each) => (isHex ? each.toLowerCase() : each)).sort()];
  });
  return Object.fromEntries(exact) as ExactFilters;
}

/** Whether the server would pass this event through the filters. Only the server knows who may see it. */
export function matches(filters: ExactFilters, envelope: { type: string }): boolean {
  const event = envelope as Partial<RunEnvelope>;
  return Object.entries(filters).every(([name, wanted]) => {
    if (name === 'min_duration_ms') return (event.entry?.duration_ms ?? -1) >= Number(wanted);
    if (!isList(name)) return true;
    const field = fieldOf(name);
    const value = field ? fieldValue(field, event, event.entry) : event.labels?.[name.slice(LABEL.length)];
    if (typeof value !== 'string') return name === 'thread_id' && String(filters.include_unthreaded) === 'true';
    return (wanted as string[]).some((each) =>
      field?.wildcard && each.endsWith('*') ? value.startsWith(each.slice(0, -1)) : value === each,
    );
  });
}
