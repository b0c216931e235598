// Lengths of time, as people type them. The console loads this file by itself, so it imports nothing.

const UNITS: [short: string, ms: number, spellings: RegExp][] = [
  ['w', 604_800_000, /^(w|wks?|weeks?)$/],
  ['d', 86_400_000, /^(d|days?)$/],
  ['h', 3_600_000, /^(h|hrs?|hours?)$/],
  ['m', 60_000, /^(m|mins?|minutes?)$/],
  ['s', 1000, /^(s|secs?|seconds?)$/],
  ['ms', 1, /^(ms|msecs?|milliseconds?)$/],
];

/** A comma is a decimal sign, except in the likes of "1,500", which could be either and so is no number. */
const NUMBER = String.raw`(?![1-9]\d{0,2},\d{3}(?!\d))(\d+(?:[.,]\d+)?|\.\d+)`;
const PART = new RegExp(String.raw`${NUMBER}\s*([a-z]+)[\s,]*`, 'gy');

/** Reads a length such as `15m`, `1.5 Hours` or `1h 30min`, in milliseconds. */
export function readDuration(given: string): number | undefined {
  // Elsewhere a capital M often means months, so a retention of "6M" must not be read as six minutes.
  if (/\d\s*M(?![A-Za-z])/.test(given)) return undefined;
  const text = given.trim().toLowerCase();
  let [ms, length] = [0, 0];
  for (const [part, count = '', unit = ''] of text.matchAll(PART)) {
    ms += Number(count.replace(',', '.')) * (UNITS.find(([, , spellings]) => spellings.test(unit))?.[1] ?? NaN);
    length += part.length;
  }
  // Rounding to 15 digits removes the error of binary fractions, as in 1.1 × 3,600,000.
  return length > 0 && length === text.length && Number.isFinite(ms) ? Number(ms.toPrecision(15)) : undefined;
}

/** Spells a length such as `1d 1h`, which `readDuration` reads back as the same value. */
export function spellDuration(ms: number): string {
  let rest = ms;
  const parts = UNITS.slice(1).flatMap(([short, size]) => {
    const count = size === 1 ? Number(rest.toFixed(6)) : Math.floor(rest / size);
    rest -= count * size;
    return count > 0 ? `${count}${short}` : [];
  });
  return parts.join(' ') || '0ms';
}

/** Spells a length such as `25h`, in the largest unit up to days that divides it. */
export function spellInOneUnit(ms: number): string {
  const [short, size] = UNITS.slice(1).find(([, each]) => ms % each === 0) ?? ['ms', 1];
  return `${ms / size}${short}`;
}
