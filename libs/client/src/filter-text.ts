import type { Filters } from './types.js';

/** Splits a filter as people type it: commas separate alternatives, and `\,` is a comma within a value. */
export function splitFilter(text: string): string[] {
  return text.split(/(?<!\\),/).map((value) => value.replaceAll('\\,', ','));
}

/** Gives a filter's values. Commas separate those of a string, except in a search. */
export function alternativesOf(name: string, value: unknown): string[] {
  if (Array.isArray(value)) return value.map(String);
  return name === 'q' ? [String(value)] : String(value).split(',');
}

/** In a request's body, a filter's values are always a list. */
export function filterBody(filter: Filters): object {
  const lists = Object.entries(filter).map(([name, value]): [string, unknown] => [
    name,
    value === undefined || value === null || /^(min_duration_ms|include_unthreaded)$/.test(name)
      ? value
      : alternativesOf(name, value),
  ]);
  return Object.fromEntries(lists);
}
