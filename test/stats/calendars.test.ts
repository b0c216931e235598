import { expect, test } from 'vitest';
import { bucketsOf } from '#history';
import { TimeZone } from '#runtime';
import { calendarOf } from '../harness/model.js';
import { withSeed } from '../harness/random.js';

const DAY = 86_400_000;

const startsOf = (zone, since, until, count, unit) =>
  bucketsOf(Date.parse(since), Date.parse(until), { count, unit }, zone && new TimeZone(zone))
    .starts()
    .map((start) => new Date(start).toISOString().slice(0, 16));

test('in any zone and year, each bucket is one day, week or month of its calendar, and they cover the window', () =>
  withSeed((random) => {
    for (const zone of random.some(Intl.supportedValuesOf('timeZone'), 40, 40)) {
      const since = random.int(Date.UTC(2012, 0), Date.UTC(2040, 0));
      const [until, unit] = [since + random.int(1, 366 * DAY), random.pick(['d', 'w', 'mo'])];
      const starts = bucketsOf(since, until, { count: 1, unit }, new TimeZone(zone)).starts();
      const nameAt = calendarOf(unit, zone);
      const lasts = [...starts.slice(1), until].map((next) => next - 1);
      expect(starts.map(nameAt), `${zone} by ${unit}`).toEqual(lasts.map(nameAt));
      expect(
        starts.filter((start) => nameAt(start - 1) === nameAt(start)),
        `${zone} by ${unit}`,
      ).toEqual([]);
      expect(nameAt(starts[0]), `${zone} by ${unit}`).toBe(nameAt(since));
    }
  }));

test.each([
  ['has 23 hours', 'Europe/Berlin', '2026-03-29T12:00Z', ['2026-03-28T23:00', '2026-03-29T22:00']],
  ['has no midnight', 'America/Santiago', '2026-09-06T12:00Z', ['2026-09-06T04:00', '2026-09-07T03:00']],
  ['has two midnights', 'America/Havana', '2026-11-01T12:00Z', ['2026-11-01T04:00', '2026-11-02T05:00']],
  ['goes back to the day before', 'America/St_Johns', '2010-11-07T02:45Z', ['2010-11-07T02:30']],
  ['is followed by none', 'Pacific/Apia', '2011-12-29T12:00Z', ['2011-12-29T10:00', '2011-12-30T10:00']],
])('a day that %s', (_what, zone, since, starts) => {
  expect(startsOf(zone, since, new Date(Date.parse(since) + DAY).toISOString(), 1, 'd')).toEqual(starts);
});

test('without a zone, weeks start on Monday and three months are a quarter, in UTC', () => {
  expect(startsOf(undefined, '2026-12-24T00:00Z', '2026-12-29T00:00Z', 1, 'w')).toEqual([
    '2026-12-21T00:00',
    '2026-12-28T00:00',
  ]);
  expect(startsOf(undefined, '2026-05-01T00:00Z', '2026-10-01T00:00Z', 3, 'mo')).toEqual([
    '2026-04-01T00:00',
    '2026-07-01T00:00',
  ]);
});
