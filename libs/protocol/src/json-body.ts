import { LIMITS } from './limits.js';
import { invalid, Problem } from './problem.js';

/** JSON that is kept as it was written, less its white space, since `JSON.parse` rounds 64-bit integers. */
export class RawJson {
  constructor(readonly text: string) {}
}

/** `JSON.stringify`, with the object's `data` written last, and verbatim if it is raw. */
export function stringifyWithData(fields: { data?: unknown }): string {
  if (!(fields.data instanceof RawJson)) return JSON.stringify(fields);
  const rest = JSON.stringify({ ...fields, data: undefined });
  return `${rest.slice(0, -1)}${rest === '{}' ? '' : ','}"data":${fields.data.text}}`;
}

const [QUOTE, COMMA, COLON, BACKSLASH, SPACE] = [0x22, 0x2c, 0x3a, 0x5c, 0x20];
const [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = [0x5b, 0x5d, 0x7b, 0x7d];

/** An item's tokens take at least a byte each in its event, so more than this cannot fit. */
const MAX_ITEM_TOKENS = LIMITS.eventBytes;

/** The index of the quote that closes the string opened at `start`. */
function endOfString(text: string, start: number): number {
  for (let end = text.indexOf('"', start + 1); end !== -1; end = text.indexOf('"', end + 1)) {
    let backslashes = 0;
    while (text.charCodeAt(end - 1 - backslashes) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return end;
  }
  return text.length;
}

function minify(text: string): string {
  let result = '';
  let kept = 0;
  for (let at = 0; at < text.length; at++) {
    const char = text.charCodeAt(at);
    if (char === QUOTE) at = endOfString(text, at);
    else if (char <= SPACE) {
      if (at > kept) result += text.slice(kept, at);
      kept = at + 1;
    }
  }
  return result + text.slice(kept);
}

/** The fields of an item that hold any JSON. */
type RawField = 'data' | 'frame';

function rawFieldOf(key: string): RawField | undefined {
  if (key === '"data"') return 'data';
  if (key === '"frame"') return 'frame';
  return key.includes('\\') ? (['data', 'frame'] as const).find((field) => field === JSON.parse(key)) : undefined;
}

export function eventTooLarge(index: number | undefined): Problem {
  const subject = index === undefined ? 'The event' : `Item ${index}`;
  const detail = `${subject} is larger than ${LIMITS.eventBytes / 1024} KiB. Store bulky content elsewhere, and link to it.`;
  return new Problem('too_large', detail, { index });
}

/**
 * Finds the text of each item's raw fields, and enforces the limits on shape. It runs before `JSON.parse`, so that a body
 * past a limit builds no objects, and leaves all checks of syntax to it.
 */
function scanItems(text: string): [item: number, field: RawField, text: string][] {
  const found: [number, RawField, string][] = [];
  let field: RawField | undefined;
  const isBatch = text.trimStart().startsWith('[');
  const itemDepth = isBatch ? 2 : 1;
  let [depth, item, tokens, keyStart, keyEnd, fieldStart] = [0, 0, 0, 0, 0, 0];

  for (let at = 0; at < text.length; at++) {
    const char = text.charCodeAt(at);
    if (char <= SPACE) continue;
    if (++tokens > MAX_ITEM_TOKENS) throw eventTooLarge(isBatch ? item : undefined);
    if (char === QUOTE) {
      keyStart = at;
      keyEnd = at = endOfString(text, at);
    } else if (char === COLON) {
      if (depth !== itemDepth) continue;
      field = rawFieldOf(text.slice(keyStart, keyEnd + 1));
      fieldStart = at + 1;
    } else if (char === OPEN_ARRAY || char === OPEN_OBJECT) {
      if (++depth - itemDepth <= LIMITS.nestingLevels) continue;
      const detail = `Nested more than ${LIMITS.nestingLevels} levels deep. Flatten it, or send it as a string.`;
      throw invalid({ index: isBatch ? item : undefined, field: field ?? 'body', detail });
    } else if (char === COMMA || char === CLOSE_ARRAY || char === CLOSE_OBJECT) {
      if (depth === itemDepth && field) {
        found.push([item, field, text.slice(fieldStart, at)]);
        field = undefined;
      }
      if (char !== COMMA) depth--;
      else if (depth < itemDepth) {
        tokens = 0;
        if (++item < LIMITS.batchItems) continue;
        throw invalid({ field: 'body', detail: `More than ${LIMITS.batchItems} items. Split the batch.` });
      }
    }
  }
  return found;
}

/** Parses one object or an array of them. Each one's `data` or `frame` comes back as `RawJson`. */
export function parseJsonBody(text: string): unknown {
  try {
    const found = scanItems(text);
    const body: unknown = JSON.parse(text);
    const items = (Array.isArray(body) ? body : [body]) as Record<RawField, unknown>[];
    for (const [index, field, raw] of found) {
      const item = items[index];
      if (item) item[field] = new RawJson(minify(raw));
    }
    return body;
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    const mend = 'Send one JSON object, or several in an array.';
    throw invalid({ field: 'body', detail: `Not valid JSON (${error.message.toWellFormed()}). ${mend}` });
  }
}
