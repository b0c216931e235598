import { z } from 'zod';
import { parseEnvironment } from './settings.js';

const TIMERS = [
  'start_retry',
  'older_processes',
  'edit_retries',
  'first_alert',
  'overdue_alerts',
  'consumer_lag',
  'rollup_wait',
  'copy_wait',
  'copy_attempt',
  'first_move',
  'move_grace',
  'clickhouse_upkeep',
  'upload_progress',
] as const;

const error = `must be pairs such as first_alert=200, with commas between them, for any of ${TIMERS.join(', ')}`;

const schema = z.object({
  RUNFEED_TEST_TIMERS: z
    .string()
    .transform((text) => text.split(',').map((pair) => pair.split('=')))
    .pipe(z.array(z.tuple([z.enum(TIMERS, error), z.coerce.number<string>(error).positive(error)], error)))
    .default([]),
});

/** Gives `usualMs`, unless a test that would otherwise wait for this timer has set it. It is no setting for users. */
export function timerMs(name: (typeof TIMERS)[number], usualMs: number): number {
  const { RUNFEED_TEST_TIMERS } = process.env;
  return new Map(parseEnvironment(schema, { RUNFEED_TEST_TIMERS }).RUNFEED_TEST_TIMERS).get(name) ?? usualMs;
}
