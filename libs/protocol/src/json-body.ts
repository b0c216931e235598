import { LIMITS } from './limits.js';
import { invalid, Problem } from './problem.js';

/** JSON text that is kept as written, minus white space, because `JSON.parse` would round 64-bit integers. */
export class RawJson {
  constructor(readonly text: string) {}
}

/** `JSON.stringify`, with the object's `data` written last, and verbatim if it is raw. */
export function stringifyWithData(fields: { data?: unknown }): string {
  if (!(fields.data instanceof RawJson)) return JSON.stringify(fields);
  const rest = JSON.stringify({ ...fields, data: undefined });
  return `${rest.slice(0, -1)}${rest === '{}' ? '' : ','}"data":${fields.data.text}}`;
}

export function eventTooLarge(index: number | undefined): Problem {
  const subject = index === undefined ? 'The event' : `Item ${index}`;
  const detail = `${subject} is larger than ${LIMITS.eventBytes / 1024} KiB. Store bulky content elsewhere, and link to it.`;
  return new Problem('too_large', detail, { index });
}

const [TAB, LINE_FEED, RETURN, SPACE, QUOTE, COMMA, COLON, BACKSLASH] = [9, 10, 13, 0x20, 0x22, 0x2c, 0x3a, 0x5c];
const [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = [0x5b, 0x5d, 0x7b, 0x7d];
const SCALAR = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null/y;
const HEX_ESCAPE = /u[\da-fA-F]{4}/y;
const SHORT_ESCAPES = new Set(Array.from('"\\/bfnrt', (char) => char.charCodeAt(0)));

/** An object with its own set of keys takes about as much memory as this many other values. */
const VALUES_PER_OBJECT = 5;

/** The fields of an item that hold any JSON. */
type RawField = 'data' | 'frame';

function rawFieldOf(key: string): RawField | undefined {
  const name = key.includes('\\') ? (JSON.parse(key) as string) : key.slice(1, -1);
  return name === 'data' || name === 'frame' ? name : undefined;
}

/**
 * Checks a body's syntax and limits without building objects. `JSON.parse` then gets one item at a time, without its
 * raw fields, because parsed objects can take fifty times the memory of their text.
 */
class BodyScanner {
  /** How many JSON values have been built so far. Raw fields count as one each. */
  values = 0;
  private at = 0;
  private itemIndex?: number;
  /** Each token takes at least a byte of the item's event, which bounds the work for one item. */
  private itemTokens = 0;
  /** While a raw field is read: its text so far without white space, and where its current piece starts. */
  private raw?: { field: RawField; pieces: string[]; pieceFrom: number };

  constructor(
    private readonly text: string,
    private readonly maxValues: number,
  ) {}

  *body(): Pausable<unknown> {
    const body = this.skip(OPEN_ARRAY) ? yield* this.items() : this.item();
    if (!Number.isNaN(this.peek())) this.fail();
    return body;
  }

  private *items(): Pausable<unknown[]> {
    const items: unknown[] = [];
    if (this.skip(CLOSE_ARRAY)) return items;
    do {
      if (items.length === LIMITS.batchItems)
        throw invalid({ field: 'body', detail: `More than ${LIMITS.batchItems} items. Split the batch.` });
      this.itemIndex = items.length;
      items.push(this.item());
      yield;
    } while (this.skip(COMMA));
    this.expect(CLOSE_ARRAY);
    return items;
  }

  private item(): unknown {
    const { text } = this;
    const raw: Partial<Record<RawField, RawJson>> = {};
    let [rest, restFrom] = ['', this.at];
    this.itemTokens = 0;
    this.value(0, (key) => {
      const field = rawFieldOf(key);
      if (!field) return this.value(1);
      this.peek();
      const start = this.at;
      raw[field] = this.rawValue(field);
      [rest, restFrom] = [`${rest}${text.slice(restFrom, start)}0`, this.at];
    });
    const item: unknown = JSON.parse(rest + text.slice(restFrom, this.at));
    return rest === '' ? item : Object.assign(item as object, raw);
  }

  private rawValue(field: RawField): RawJson {
    this.countValues(1);
    const raw = (this.raw = { field, pieces: [] as string[], pieceFrom: this.at });
    this.value(1);
    this.raw = undefined;
    return new RawJson(raw.pieces.join('') + this.text.slice(raw.pieceFrom, this.at));
  }

  /** If the value is an object, `onMember` reads the value of each of its members. */
  private value(depth: number, onMember?: (key: string) => void): void {
    const char = this.peek();
    if (!this.raw) this.countValues(char === OPEN_OBJECT ? VALUES_PER_OBJECT : 1);
    if (char === QUOTE) return this.string();
    if (char !== OPEN_ARRAY && char !== OPEN_OBJECT) return this.scalar();
    if (depth > LIMITS.nestingLevels) {
      const detail = `Nested more than ${LIMITS.nestingLevels} levels deep. Flatten it, or send it as a string.`;
      throw invalid({ index: this.itemIndex, field: this.raw?.field ?? 'body', detail });
    }
    const close = char === OPEN_ARRAY ? CLOSE_ARRAY : CLOSE_OBJECT;
    this.at++;
    this.countTokens(1);
    if (this.skip(close)) return;
    do {
      if (char === OPEN_ARRAY) this.value(depth + 1);
      else this.member(depth + 1, onMember);
    } while (this.skip(COMMA));
    this.expect(close);
  }

  private member(depth: number, onMember?: (key: string) => void): void {
    if (this.peek() !== QUOTE) this.fail();
    const start = this.at;
    this.string();
    const end = this.at;
    this.expect(COLON);
    if (onMember) onMember(this.text.slice(start, end));
    else this.value(depth);
  }

  private string(): void {
    const { text } = this;
    let at = this.at + 1;
    for (let char; (char = text.charCodeAt(at++)) !== QUOTE;) {
      if (char >= SPACE && char !== BACKSLASH) continue;
      if (char !== BACKSLASH) this.fail(at - 1);
      if (SHORT_ESCAPES.has(text.charCodeAt(at++))) continue;
      HEX_ESCAPE.lastIndex = at - 1;
      if (!HEX_ESCAPE.test(text)) this.fail(at - 1);
    }
    this.at = at;
    this.countTokens(1);
  }

  private scalar(): void {
    SCALAR.lastIndex = this.at;
    if (!SCALAR.test(this.text)) this.fail();
    this.countTokens(SCALAR.lastIndex - this.at);
    this.at = SCALAR.lastIndex;
  }

  /** Skips white space and returns the next character's code, or NaN at the end of the text. */
  private peek(): number {
    const { text, at: start } = this;
    let at = start;
    let char = text.charCodeAt(at);
    while (char === SPACE || char === LINE_FEED || char === RETURN || char === TAB) char = text.charCodeAt(++at);
    if (at > start && this.raw) {
      this.raw.pieces.push(text.slice(this.raw.pieceFrom, start));
      this.raw.pieceFrom = at;
    }
    this.at = at;
    return char;
  }

  /** Skips this character if it comes next. */
  private skip(char: number): boolean {
    if (this.peek() !== char) return false;
    this.at++;
    this.itemTokens++;
    return true;
  }

  private expect(char: number): void {
    if (!this.skip(char)) this.fail();
  }

  private countTokens(count: number): void {
    if ((this.itemTokens += count) > LIMITS.eventBytes) throw eventTooLarge(this.itemIndex);
  }

  private countValues(count: number): void {
    if ((this.values += count) <= this.maxValues) return;
    const detail = `The body has more than ${this.maxValues} fields, labels and subjects in all. Split the batch.`;
    throw new Problem('too_large', detail);
  }

  private fail(at = this.at): never {
    const cause = at < this.text.length ? `${JSON.stringify(this.text[at])} at position ${at}` : 'end of the text';
    const detail = `Not valid JSON (unexpected ${cause}). Send one JSON object, or several in an array.`;
    throw invalid({ field: 'body', detail });
  }
}

/** Works like `parseJsonBody`, but yields after each item. It counts the values and refuses more than `maxValues`. */
export function* parseJsonBodyInSteps(text: string, maxValues: number): Pausable<{ body: unknown; values: number }> {
  const scanner = new BodyScanner(text, maxValues);
  const body = yield* scanner.body();
  return { body, values: scanner.values };
}

/** Parses one object or an array of them. Each one's `data` or `frame` comes back as `RawJson`. */
export function parseJsonBody(text: string): unknown {
  return runToEnd(parseJsonBodyInSteps(text, Infinity)).body;
}

/** Finds what may be a raw field, however its key is spelled, or enough brackets to nest too deeply. */
const NEEDS_SCAN = new RegExp(String.raw`"data"|"frame"|\\u|^(?:[^[{]*[[{]){${LIMITS.nestingLevels}}`);

/** Works like `parseJsonBody`, for a text that is too short to reach a limit on size. Most such texts need only one parse. */
export function parseShortJsonBody(text: string): unknown {
  try {
    if (!NEEDS_SCAN.test(text)) return JSON.parse(text);
  } catch {
    // The scanner says what is wrong.
  }
  return parseJsonBody(text);
}

/** A computation that yields wherever it can be paused, so that a server can do other work in between. */
export type Pausable<Result> = Generator<void, Result, void>;

export function runToEnd<Result>(steps: Pausable<Result>): Result {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}
