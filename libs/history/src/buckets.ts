// Finds where a question's buckets start. Node does it for every store, so that they all follow one calendar.
import type { BucketLength } from '#protocol';
import type { TimeZone } from '#runtime';

const DAY_MS = 86_400_000;

/** Numbers the buckets of a calendar. Both functions are in wall time. */
interface Calendar {
  numberAt: (time: number) => number;
  startOf: (bucket: number) => number;
}

const every = (length: number, origin = 0): Calendar => ({
  numberAt: (time) => Math.floor((time - origin) / length),
  startOf: (bucket) => origin + bucket * length,
});

const MONDAY = Date.UTC(1969, 11, 29);

/** Longer buckets are counted from the start of 1970, so `3mo` gives quarters. */
function calendarOf({ count, unit }: BucketLength): Calendar {
  if (unit === 'ms') return every(count);
  if (unit !== 'mo') return unit === 'd' ? every(count * DAY_MS) : every(count * 7 * DAY_MS, MONDAY);
  const monthAt = (date: Date): number => (date.getUTCFullYear() - 1970) * 12 + date.getUTCMonth();
  return {
    numberAt: (time) => Math.floor(monthAt(new Date(time)) / count),
    startOf: (bucket) => Date.UTC(1970, bucket * count),
  };
}

export interface Buckets {
  /** About how many there are. It is known before they are listed, which may take long. */
  count: number;
  /** The first and the last bucket may reach beyond the window. */
  starts: () => number[];
}

/** Days, weeks and months follow the zone's calendar. Shorter buckets, and those without a zone, follow UTC. */
export function bucketsOf(since: number, until: number, length: BucketLength, timeZone?: TimeZone): Buckets {
  const [calendar, zone] = [calendarOf(length), length.unit === 'ms' ? undefined : timeZone];
  const startOf = (bucket: number): number => zone?.instantOf(calendar.startOf(bucket)) ?? calendar.startOf(bucket);
  const numberAt = (time: number): number => {
    const bucket = calendar.numberAt(time + (zone?.offsetAt(time) ?? 0));
    // Clocks that go back just after midnight show the day before once more. That time belongs to the new day.
    return startOf(bucket + 1) <= time ? bucket + 1 : bucket;
  };
  const first = numberAt(since);
  const count = since < until ? numberAt(until - 1) - first + 1 : 0;
  // A zone that has moved across the date line has skipped a day, which starts together with the next.
  return { count, starts: () => [...new Set(Array.from({ length: count }, (_, n) => startOf(first + n)))] };
}
