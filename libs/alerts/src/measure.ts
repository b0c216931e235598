import type { Queryable } from '#postgres';
import { RUNFEED_ITSELF, viewOf } from '#protocol';
import { readStats, type Answer } from '#history';
import type { Rule, Span } from './rule.js';

export const TOO_BROAD = 'It reads too many runs. Shorten its window, or filter by title and not by label or cause.';

/** Asks the statistics about a rule's runs. Returns `undefined` for an unknown workspace. */
export function measure(
  db: Queryable,
  workspaceId: string,
  { filter }: Rule,
  span: Span,
  bucket?: number,
): Promise<Answer | undefined> {
  return readStats(db, { workspaceId, view: viewOf(RUNFEED_ITSELF, filter), ...span, bucket, groupBy: [], limit: 0 });
}
