import { markNumbers } from '#protocol';

/** Shorter numbers stay numbers, so that a count which a provider writes as `1.0` can still be read. */
const hasManyDigits = (text: string): boolean => /\d{16}/.test(text);

/** This is far deeper than a write may nest, and far too shallow to overflow the stack in `JSON.stringify`. */
const MAX_DEPTH = 500;

function isTooDeep(value: unknown, depth = 0): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return depth === MAX_DEPTH || Object.values(value).some((child) => isTooDeep(child, depth + 1));
}

/** Parses so that `exactJson` can write any part back with its 64-bit integers whole. Gives undefined for bad JSON. */
export function parseJson(text: string): unknown {
  try {
    const value: unknown = JSON.parse(text);
    if (text.length > MAX_DEPTH && isTooDeep(value)) return undefined;
    return hasManyDigits(text) ? JSON.parse(markNumbers(text, hasManyDigits)) : value;
  } catch {
    return undefined;
  }
}
