import { describe, expect, test } from 'vitest';
import { consoleLink } from '../../libs/alerts/src/console-link.js';
import { decide } from '../../libs/alerts/src/decide.js';
import { lostRuns, outagesIn } from '../../libs/alerts/src/lost-runs.js';
import { ruleOf } from '../../libs/alerts/src/rule.js';
import { range } from '../harness/vitest.js';

const RATE = ruleOf({ metric: 'error_rate', above: 0.1, window_seconds: 60 });

/** The seconds at which the alert changes, given a value every 15 s. */
function changes(rule, values, reading = {}) {
  let state = { firing: false, clearSince: null };
  return values.flatMap((value, index) => {
    const before = state.firing;
    state = decide(rule, state, { at: index * 15_000, value, count: 100, isUp: true, ...reading });
    return state.firing === before ? [] : [index * 15];
  });
}
const times = (count, ...values) => range(1, count).flatMap(() => values);

describe('an alert', () => {
  test('fires once while its value hovers at the threshold', () => {
    expect(changes(RATE, [0.1, ...times(50, 0.101, 0.099, 0.095, 0.1)])).toEqual([15]);
  });

  test.each([
    ['well clear', 0.01, 45],
    ['just clear', 0.099, 75],
    ['unknown', null, 75],
  ])('resolves after a hold when its value is %s', (_, value, at) => {
    expect(changes(RATE, [0.5, ...times(10, value)])).toEqual([0, at]);
  });

  test('takes one run as well clear of "below 1"', () => {
    const rule = ruleOf({ metric: 'count', below: 1, window_seconds: 90_000 });
    expect(changes(rule, [0, ...times(30, 1)])).toEqual([0, 315]);
  });

  test('neither fires on too few runs, nor resolves while Runfeed takes none', () => {
    expect(changes({ ...RATE, min_count: 101 }, [1, 1])).toEqual([]);
    expect(changes(RATE, [1, ...times(20, 0)], { isUp: false })).toEqual([0]);
  });
});

describe('an outage', () => {
  const HOUR = 3_600_000;
  const span = (since, until) => ({ since: since * HOUR, until: until * HOUR });
  // The job has run at 02:00 on four days, and not on the fifth, whose 02:00 is hour 98.
  const buckets = range(0, 3).map((day) => ({ start: (day * 24 + 2) * HOUR, count: 1 }));
  const nightly = { bucketMs: HOUR / 4, buckets, durationMs: 0 };
  const window = span(74.5, 99.5);

  test('is each gap in the uptime that reaches into the window', () => {
    expect(outagesIn(window, [span(0, 10), span(11, 80), span(81, 100)])).toEqual([span(80, 81)]);
  });

  test("excuses a nightly job only if it covers the job's hour", () => {
    expect(lostRuns(window, [span(84, 85)], nightly)).toBe(0);
    expect(lostRuns(window, [span(97.9, 98.1)], nightly)).toBe(1);
    expect(lostRuns(window, [span(95, 95.1)], { ...nightly, durationMs: 3 * HOUR })).toBe(1);
  });

  test('excuses any job whose usual interval is unknown', () => {
    expect(lostRuns(window, [span(84, 85)], { ...nightly, buckets: buckets.slice(-1) })).toBe(Infinity);
  });
});

test("a link keeps a filter's text as text, and leaves out what does not fit", () => {
  const filter = { name: ['a,b&view=keys'], query: range(1, 50).map((n) => 'q'.repeat(99) + n) };
  const link = new URL(consoleLink('https://runs.example.com', 'shop', { ...RATE, filter }));
  expect(Object.fromEntries(link.searchParams)).toEqual({
    view: 'ops',
    workspace: 'shop',
    range: '1m',
    name: 'a\\,b&view=keys',
  });
});
