// When an alert fires and when it resolves. This does no I/O.
import { isTally, thresholdOf, type Rule } from './rule.js';

/** A value must be this share of the threshold away from it to be well clear. */
const MARGIN = 0.1;
const MAX_SHORT_HOLD_MS = 300_000;

export interface State {
  firing: boolean;
  /** While it fires: since when no evaluation has found the value past the threshold. */
  clearSince: number | null;
}

export interface Reading {
  at: number;
  value: number | null;
  /** How many runs the value is from. */
  count: number;
  /** Whether Runfeed takes runs at present. If not, a quiet window is no sign of recovery. */
  isUp: boolean;
}

/** How far the value is past the threshold, or `undefined` if there are too few runs to say. */
function excessOf(rule: Rule, { value, count }: Reading): number | undefined {
  if (value === null || count < (rule.min_count ?? 0)) return undefined;
  const { direction, threshold } = thresholdOf(rule);
  return direction === 'above' ? value - threshold : threshold - value;
}

export const shortHoldMs = ({ window_seconds }: Rule): number => Math.min(window_seconds * 500, MAX_SHORT_HOLD_MS);

/** How long the value must have stayed clear. Even one at the threshold resolves in the end, so no pager is stuck. */
function holdMs(rule: Rule, excess: number | undefined): number {
  const margin = thresholdOf(rule).threshold * MARGIN;
  // A tally's margin is in whole runs, so that one run is well clear of "below 1".
  const isWellClear = excess !== undefined && -excess >= (isTally(rule.metric) ? Math.floor(margin) : margin);
  return isWellClear ? shortHoldMs(rule) : rule.window_seconds * 1000;
}

/** It fires at once and resolves only after a hold, so a value that hovers at the threshold gives one event. */
export function decide(rule: Rule, state: State, reading: Reading): State {
  const excess = excessOf(rule, reading);
  if (excess !== undefined && excess > 0) return { firing: true, clearSince: null };
  if (!state.firing || !reading.isUp) return { firing: state.firing, clearSince: null };
  const clearSince = state.clearSince ?? reading.at;
  const isOver = reading.at - clearSince >= holdMs(rule, excess);
  return isOver ? { firing: false, clearSince: null } : { firing: true, clearSince };
}
