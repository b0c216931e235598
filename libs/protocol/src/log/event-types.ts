import { invalid } from '../problem.js';
import { envelope } from './envelope.js';
import { conditionsOf, holds, type Filter } from './filters.js';

const EVENT_TYPES = envelope.options.flatMap(({ shape }) => [...(shape.type._zod.values ?? [])].map(String));

const matchesAny = (wanted: string): boolean => {
  const conditions = conditionsOf({ type: [wanted] });
  return EVENT_TYPES.some((type) => conditions.every((condition) => holds(condition, { type, visible_to: [] })));
};

/** Counts the characters that are left when the common start and the common end of two texts are taken off. */
function differing(a: string, b: string): number {
  const most = Math.min(a.length, b.length);
  let [start, end] = [0, 0];
  while (start < most && a[start] === b[start]) start++;
  while (start + end < most && a.at(-1 - end) === b.at(-1 - end)) end++;
  return Math.max(a.length, b.length) - start - end;
}

/**
 * Refuses a type that no event has, since a stored filter would pass over everything and look healthy. A type that the
 * `stored` filter has already is let through, so that saving it again goes on working.
 */
export function checkEventTypes(filter: Filter | null | undefined, stored?: Filter): void {
  const unknown = filter?.type?.find((type) => !stored?.type?.includes(type) && !matchesAny(type));
  if (unknown === undefined) return;
  const given = unknown.trim().toLowerCase();
  const [near] = EVENT_TYPES.filter((type) => differing(given, type) <= 2).sort(
    (a, b) => differing(given, a) - differing(given, b),
  );
  const fix = near
    ? `Did you mean ${near}?`
    : 'Runs have types such as run.finished. Your own events have the type app, and are filtered by name.';
  throw invalid({ field: 'filter.type', detail: `No event has the type ${JSON.stringify(unknown)}. ${fix}` });
}
