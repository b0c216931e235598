import type { JobProgress } from 'bullmq';
import type { ProgressOptions } from '../../types.js';

/** A number up to 100 is taken as a percentage, as BullMQ's dashboards take it. */
export function progressOf(value: JobProgress): ProgressOptions | undefined {
  if (typeof value === 'number') return { done: value, total: value <= 100 ? 100 : undefined };
  if (typeof value === 'string') return { done: 0, message: value };
  const { done, total, message } = Object(value) as Record<string, unknown>;
  if (typeof done !== 'number' && typeof message !== 'string') return undefined;
  return {
    done: typeof done === 'number' ? done : 0,
    total: typeof total === 'number' ? total : undefined,
    message: typeof message === 'string' ? message : undefined,
  };
}
