// A seal adds what the models have reported to its run: their token counts as measures, and their name as a label.
import type { Queryable } from '#postgres';
import { LIMITS, type CanonicalItem, type RunEnvelope, type SealEnvelope } from '#protocol';

const COUNTS = [
  'input_tokens',
  'output_tokens',
  'cached_input_tokens',
  'cache_write_tokens',
  'reasoning_tokens',
] as const;

export type Usage = Pick<SealEnvelope, 'measures' | 'model'>;

export interface SealedRun {
  /** The run as its writer left it, before any seal added to it. */
  finalEvent: string;
  /** Whether a seal has added to it. */
  hasUsage: boolean;
}

/**
 * Adds up a run's responses. What its writer gave under the same name stays. Several models are all named, as `a+b`, since
 * one name would have the other's tokens billed at its price.
 */
export function usageOf(items: CanonicalItem[], finalEvent: string): Usage {
  const reports = items.flatMap(({ kind, data }) => (kind === 'usage' ? data : []));
  if (reports.length === 0) return {};
  const { labels, entry } = JSON.parse(finalEvent) as RunEnvelope;
  const totals = COUNTS.flatMap((name) => {
    const counts = reports.flatMap((report) => report[name] ?? []);
    if (counts.length === 0 || entry.measures?.[name] !== undefined) return [];
    const total = counts.reduce((sum, count) => sum + count);
    return [[name, Math.min(total, Number.MAX_SAFE_INTEGER)] as const];
  });
  const models = [...new Set(reports.flatMap(({ model }) => model || []))].sort();
  const model = models.join('+').slice(0, LIMITS.nameCharacters).toWellFormed();
  return {
    measures: totals.length > 0 ? Object.fromEntries(totals) : undefined,
    model: labels?.model === undefined && model ? model : undefined,
  };
}

/** `frames` is how many native frames gave this usage. It comes before the seal, so whoever sees the seal finds the run complete. */
export async function addUsage(
  db: Queryable,
  input: SealedRun,
  frames: number,
  { measures, model }: Usage,
): Promise<void> {
  if (!measures && !model && !input.hasUsage) return;
  const { run_id, labels, entry } = JSON.parse(input.finalEvent) as RunEnvelope;
  await db.query('select runfeed.add_usage($1, $2, $3, $4, $5)', [
    run_id,
    frames,
    input.finalEvent,
    JSON.stringify(model ? { ...labels, model } : labels),
    JSON.stringify(measures ? { ...entry.measures, ...measures } : entry.measures),
  ]);
}
