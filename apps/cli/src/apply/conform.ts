// YAML picks a value's type from its look, and people write a list of one without brackets. This gives each value the type
// that its schema asks for, wherever only one meaning is possible. It learns the types from the schema's own complaints,
// so it needs to know no section.
import type { z } from 'zod';
import { readDuration } from '#protocol';
import { LITERAL, placeholderFault } from './placeholders.js';
import { Written } from './yaml-file.js';

type Path = PropertyKey[];
type Branch = Record<PropertyKey, unknown>;
type Outcome = { value: unknown } | { fault: string };

/** A part of the value, beside the same part of the file. A part that came from elsewhere has no `written`. */
interface Part {
  path: Path;
  value: unknown;
  written?: Written;
}

export interface Fault {
  path: Path;
  detail: string;
}

/** A schema may report one item of a list at a time, and a list of a filter has up to 100. */
const MAX_ROUNDS = 1000;

const isBranch = (value: unknown): value is Branch => typeof value === 'object' && value !== null;

export const childOf = (value: unknown, step: PropertyKey): unknown =>
  isBranch(value) && Object.hasOwn(value, step) ? value[step] : undefined;

/** A scalar that has been put into a list, or taken out of one, is still found. */
function writtenAt(tree: unknown, path: Path): Written | undefined {
  const found = path.reduce((node, step) => (node instanceof Written ? node : childOf(node, step)), tree);
  const only: unknown = Array.isArray(found) && found.length === 1 ? found[0] : found;
  return only instanceof Written ? only : undefined;
}

/** Returns a copy, because an anchor's value is shared by all its aliases. */
function replaced(whole: unknown, [step, ...rest]: Path, value: unknown): unknown {
  if (step === undefined) return value;
  const child = replaced(childOf(whole, step), rest, value);
  return Array.isArray(whole) ? whole.with(Number(step), child) : { ...(whole as Branch), [step]: child };
}

function toList({ value, written }: Part): Outcome {
  if (isBranch(value)) return { fault: 'Must be a list, as in [a, b], and not a mapping.' };
  const text = String(value);
  if (text.includes(','))
    return { fault: "Has a comma, so it could be one value or several. Write [a, b] for two, or ['a, b'] for one." };
  if (written?.style.spansLines || (written?.style.isPlain && /^[\p{Pd}•]/u.test(text) && typeof value === 'string'))
    return { fault: 'Must be a list. Write [a, b], or begin each line with a hyphen and a space.' };
  return { value: [value] };
}

function toText({ value, written }: Part): Outcome {
  if (isBranch(value)) return { fault: 'Must be text. Put it in quotes if it has ": " or begins with "{".' };
  return { value: written?.text ?? String(value) };
}

function toNumber({ value, path }: Part): Outcome {
  const text = typeof value === 'string' ? value.trim() : '';
  if (/^[+-]?\d+(\.\d+)?$/.test(text)) return { value: Number(text) };
  const unit = /_(seconds|ms)$/.exec(String(path.at(-1)))?.[1];
  const ms = unit && readDuration(text);
  if (typeof ms === 'number') return { value: unit === 'ms' ? ms : ms / 1000 };
  if (unit) {
    const units = unit === 'ms' ? 'milliseconds' : unit;
    return { fault: `Must be a number of ${units} with no separators, or a length such as 90s, 15m, 1h30m or 30d.` };
  }
  if (text.endsWith('%')) return { fault: 'Must be a number. For 5%, give 0.05.' };
  return { fault: 'Must be a number such as 1500 or 0.5, with no unit or separators.' };
}

function toBoolean({ value }: Part): Outcome {
  const word = isBranch(value) ? '' : String(value).toLowerCase();
  if (['true', 'yes', 'on'].includes(word)) return { value: true };
  return ['false', 'no', 'off'].includes(word) ? { value: false } : { fault: 'Must be true or false.' };
}

const TO_SCALAR: Record<string, (part: Part) => Outcome> = { string: toText, number: toNumber, boolean: toBoolean };

function convert(part: Part, expected: string): Outcome | undefined {
  const { value, written } = part;
  if (value === undefined) return undefined;
  if (value === null) return { fault: `Is empty. Give it a value${written?.text ? ', or put it in quotes' : ''}.` };
  if (expected === 'array') return toList(part);
  if (expected === 'int') return { fault: 'Must be a whole number.' };
  if (expected === 'object' || expected === 'record')
    return { fault: 'Must be a mapping, with lines of the form "name: ...".' };
  if (!Array.isArray(value)) return TO_SCALAR[expected]?.(part);
  const [only, ...more] = value as unknown[];
  return only == null || isBranch(only) || more.length > 0
    ? { fault: 'Must be one value, not a list.' }
    : { value: only };
}

/** Finds what a schema would accept, though it cannot be what was meant. */
function inspect({ value, written, path }: Part): Outcome | undefined {
  if (!written || written.style.isLiteral) return undefined;
  // This is what a template leaves of a variable that is not set.
  if (value === null && written.text === '' && path.at(-2) === 'filter')
    return { fault: 'Is empty, so everything would pass. Give it a value, or leave it out.' };
  // As a number it would lose digits. It becomes one again if the schema takes no text.
  if (
    typeof value === 'number' &&
    /^[+-]?(0\d+|[\d.]{17,}|\d{16})$/.test(written.text) &&
    String(value) !== written.text
  )
    return { value: written.text };
  // A subject or a label's value may be a number, whose text would lack the last zero of 1.10.
  const isFilterValue = path.includes('filter') && !path.includes('min_duration_ms');
  if (typeof value === 'number' && isFilterValue && String(value) !== written.text) return { value: written.text };
  if (value !== written.text) return undefined;
  if (written.style.isPlain && /^[“”‘’„][^“”‘’„]*[“”‘’]$/.test(value))
    return { fault: `Is in curly quotes, which YAML keeps. Use straight ones, or write ${LITERAL} before it.` };
  const fault = placeholderFault(value);
  return fault ? { fault } : undefined;
}

function leavesOf(value: unknown, path: Path = []): Path[] {
  if (!isBranch(value)) return [path];
  return Object.entries(value).flatMap(([key, child]) => leavesOf(child, [...path, Array.isArray(value) ? +key : key]));
}

/** `tree` is the same part of the file as `given`, with a `Written` for each scalar. */
export function conform(schema: z.ZodType, given: unknown, tree: unknown): { value: unknown; faults: Fault[] } {
  let value = given;
  const faults = new Map<string, Fault>();

  /** Returns whether it changed the value. */
  const settle = (path: Path, judge: (part: Part) => Outcome | undefined): boolean => {
    if (faults.has(path.join('\n'))) return false;
    const outcome = judge({ path, value: path.reduce(childOf, value), written: writtenAt(tree, path) });
    if (!outcome) return false;
    if ('fault' in outcome) faults.set(path.join('\n'), { path, detail: outcome.fault });
    else value = replaced(value, path, outcome.value);
    return 'value' in outcome;
  };

  for (const path of leavesOf(given)) {
    settle(path, inspect);
    const fault = path.length > 0 && placeholderFault(path.filter((step) => typeof step === 'string').join(' '));
    if (fault) settle(path, () => ({ fault }));
  }
  // One change can uncover the next: `code: 500` becomes a list, and then the 500 in it becomes text.
  for (let round = 0, hasChanged = true; hasChanged && round < MAX_ROUNDS; round++) {
    hasChanged = false;
    const seen = new Set<string>();
    for (const issue of schema.safeParse(value).error?.issues ?? []) {
      const isListForChoice = issue.code === 'invalid_value' && Array.isArray(issue.path.reduce(childOf, value));
      const expected = issue.code === 'invalid_type' ? issue.expected : isListForChoice && 'string';
      if (!expected || seen.has(issue.path.join('\n'))) continue;
      seen.add(issue.path.join('\n'));
      hasChanged = settle(issue.path, (part) => convert(part, expected)) || hasChanged;
    }
  }
  return { value, faults: [...faults.values()] };
}
