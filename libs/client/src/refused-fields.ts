// Nobody waits for a background write, so nobody can correct it. Its run is worth more than any one of its fields.
import type { LIMITS } from './protocol.js';
import { RunfeedError } from './errors.js';
import { cut, FEWEST_ERROR_CHARACTERS } from './failure-text.js';

export const EVENT_BYTES: typeof LIMITS.eventBytes = 65_536;

/** A field that is shorter than this is not what makes a run too large. */
const BULKY_CHARACTERS = 256;

type Fields = Record<string, unknown> & { error?: string };

/** Like `JSON.stringify`, but gives a bigint as text, and cuts a cycle short where that would throw. */
export function lenientJson(value: object): string {
  try {
    return JSON.stringify(value);
  } catch {
    const seen = new Set<unknown>();
    return JSON.stringify(value, (_key, part: unknown) => {
      if (typeof part === 'bigint') return String(part);
      if (seen.has(part)) return undefined;
      if (typeof part === 'object') seen.add(part);
      return part;
    });
  }
}

/**
 * Gives a run's JSON without the fields for which Runfeed refused it, or unchanged if there is nothing to take out. `index`
 * is its place if it was sent in a batch.
 */
export function withoutRefused(json: string, refusal: unknown, index?: number): string {
  if (!(refusal instanceof RunfeedError)) return json;
  const run = JSON.parse(json) as Fields;
  for (const { field, index: place } of refusal.errors ?? []) {
    // A field that the key may not set is refused in every run of the batch. Only `thread_id` depends on the run's parent.
    const concernsAllRuns = refusal.status === 403 && field !== 'thread_id';
    if (place !== index && !concernsAllRuns) continue;
    const [name = '', key = ''] = field in run ? [field] : field.split(/\.(.*)/s);
    // Runfeed takes no run without a status, so leaving it out would not help.
    if (name === 'status') continue;
    const within = Object(run[name]) as Fields;
    if (key && key in within) delete within[key];
    else delete run[name];
    // These two decide who sees the run. The default could show it to more than was meant, so only admins get to see it.
    if (!concernsAllRuns && (name === 'visible_to' || name === 'parent_run_id')) run.visible_to ??= [];
  }
  if (refusal.status === 413 && index === undefined) shrink(run);
  return JSON.stringify(run);
}

/** Shortens the error if the rest may fit, and otherwise takes out the largest field. */
function shrink(run: Fields): void {
  const { error, ...rest } = run;
  const sizeOf = (value: unknown): number => JSON.stringify(value).length;
  if (error && error.length > FEWEST_ERROR_CHARACTERS && sizeOf(rest) < EVENT_BYTES) {
    run.error = cut(error, FEWEST_ERROR_CHARACTERS);
    return;
  }
  const [largest = ''] = Object.keys(rest).sort((a, b) => sizeOf(rest[b]) - sizeOf(rest[a]));
  if (sizeOf(rest[largest]) > BULKY_CHARACTERS) delete run[largest];
}
