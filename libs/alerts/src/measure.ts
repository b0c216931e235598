import { bucketsOf, type Answer, type History, type LateAnswer } from '#history';
import { LIMITS, Problem, RUNFEED_ITSELF, viewOf, type View } from '#protocol';
import type { Rule, Span } from './rule.js';

export const TOO_BROAD = 'It reads too many runs. Shorten its window, or filter by title and not by label or text.';

export const isTooBroad = (error: unknown): boolean => error instanceof Problem && error.code === 'too_broad';

/** Asks history about a rule's runs. The answers are current, since a replica may lack the very run that an alert waits for. */
export class RuleRuns {
  private readonly scope: { workspaceId: string; view: View };

  constructor(
    private readonly history: History,
    workspaceId: string,
    { filter }: Rule,
    private readonly signal: AbortSignal,
  ) {
    this.scope = { workspaceId, view: viewOf(RUNFEED_ITSELF, filter) };
  }

  /** Returns `undefined` for an unknown workspace. */
  count(span: Span, bucketMs?: number): Promise<Answer | undefined> {
    const buckets = bucketMs ? bucketsOf(span.since, span.until, { count: bucketMs, unit: 'ms' }).starts() : undefined;
    const question = { ...this.scope, ...span, buckets, groupBy: [], limit: 0 };
    return this.history.count(question, { signal: this.signal, current: true });
  }

  /**
   * Counts the runs among the seqs `after < seq <= through` that ended before the window. A run that is more than a day
   * late is taken for imported history, and is not counted.
   */
  async countLate(window: Span, after: number, through: number): Promise<LateAnswer | undefined> {
    if (through <= after) return undefined;
    const question = {
      ...this.scope,
      after,
      through,
      endedBefore: window.since,
      maxDelay: LIMITS.lateRunSeconds * 1000,
    };
    return this.history.countLate(question, this.signal);
  }
}
