import { afterEach, expect, test, vi } from 'vitest';
import { timerMs } from '#runtime';

afterEach(() => void vi.unstubAllEnvs());

test('a timer keeps its usual length unless it is named', () => {
  expect(timerMs('first_alert', 6000)).toBe(6000);
  vi.stubEnv('RUNFEED_TEST_TIMERS', 'start_retry=10,first_alert=2000');
  expect([timerMs('first_alert', 6000), timerMs('consumer_lag', 5000)]).toEqual([2000, 5000]);
});

test.for(['frist_alert=10', 'first_alert', 'first_alert=0', 'first_alert=2s'])('%s is refused', (text) => {
  vi.stubEnv('RUNFEED_TEST_TIMERS', text);
  expect(() => timerMs('first_alert', 6000)).toThrow(/RUNFEED_TEST_TIMERS must be pairs/);
});
