import type { Field, Type } from 'protobufjs/light.js';
import { invalid, type Pausable } from '#protocol';
import { Cursor, LONG, SHORT_BYTES, Unreadable, type Visit } from './cursor.js';
import { typeOf } from './messages.js';

const [SPACE, QUOTE, COMMA, COLON, BACKSLASH] = [0x20, 0x22, 0x2c, 0x3a, 0x5c];
const [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = [0x5b, 0x5d, 0x7b, 0x7d];

/** The state of a search for the end of a value. */
interface Scan {
  at: number;
  depth: number;
  inString: boolean;
}

/**
 * Reads OTLP's JSON. It only finds where values begin and end, and leaves each short one to `JSON.parse`. To parse a whole
 * body could take fifty times its size in memory, with no pause.
 */
export class JsonCursor extends Cursor {
  private at = 0;

  constructor(private readonly bytes: Buffer) {
    super();
  }

  *walkBody(type: Type, visit: Visit): Pausable<void> {
    yield* this.walk(type, visit);
    if (this.peek() !== undefined) this.fail();
  }

  walk(type: Type, visit: Visit): Pausable<void> {
    return this.list(OPEN_OBJECT, CLOSE_OBJECT, () => this.member(type, visit));
  }

  *decode(field: Field): Pausable<unknown> {
    const first = this.peek();
    const scan = { at: this.at, depth: 0, inString: false };
    if (first === OPEN_OBJECT && typeOf(field) && !this.findEnd(scan)) return LONG;
    const start = this.at;
    if (scan.at > start) this.at = scan.at;
    else yield* this.skipValue();
    // Of the other long values, only a string can be what a field holds.
    if (this.at - start > SHORT_BYTES && first !== QUOTE) return undefined;
    try {
      return JSON.parse(this.bytes.toString('utf8', start, this.at)) as unknown;
    } catch {
      throw new Unreadable();
    }
  }

  private *list(open: number, close: number, readItem: () => Pausable<void>): Pausable<void> {
    this.expect(open);
    if (this.take(close)) return;
    do {
      this.countPart();
      yield* readItem();
      yield;
    } while (this.take(COMMA));
    this.expect(close);
  }

  private *member(type: Type, visit: Visit): Pausable<void> {
    if (this.peek() !== QUOTE) this.fail();
    const start = this.at;
    yield* this.skipValue();
    const name = this.nameFrom(start);
    this.expect(COLON);
    const field = Object.hasOwn(type.fields, name) ? type.fields[name] : undefined;
    if (this.takeNull()) return;
    if (!field) yield* this.skipValue();
    else if (field.repeated && this.peek() === OPEN_ARRAY)
      yield* this.list(OPEN_ARRAY, CLOSE_ARRAY, () => visit(field));
    else yield* visit(field);
  }

  private nameFrom(start: number): string {
    try {
      return JSON.parse(this.bytes.toString('utf8', start, this.at)) as string;
    } catch {
      return this.fail(start);
    }
  }

  private *skipValue(): Pausable<void> {
    this.peek();
    const scan = { at: this.at, depth: 0, inString: false };
    while (!this.findEnd(scan)) yield;
    if (scan.at === this.at) this.fail();
    this.at = scan.at;
  }

  /** Searches on for `SHORT_BYTES` at most, and says whether `scan.at` is then just past the value. */
  private findEnd(scan: Scan): boolean {
    const { bytes } = this;
    let { at, depth, inString } = scan;
    const limit = Math.min(at + SHORT_BYTES, bytes.length);
    let hasEnded = false;
    while (!hasEnded && at < limit) {
      const byte = bytes[at++];
      if (inString) {
        if (byte === BACKSLASH) at++;
        else if (byte === QUOTE) {
          inString = false;
          hasEnded = depth === 0;
        }
      } else if (byte === QUOTE) inString = true;
      else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) depth++;
      else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY || (byte === COMMA && depth === 0)) {
        // A number or a literal ends before the sign that follows it.
        if (depth === 0) at--;
        hasEnded = --depth <= 0;
      }
    }
    if (!hasEnded && at >= bytes.length) this.fail(at);
    Object.assign(scan, { at, depth, inString });
    return hasEnded;
  }

  /** Skips white space, and gives the next byte. */
  private peek(): number | undefined {
    const { bytes } = this;
    let { at } = this;
    while (at < bytes.length && (bytes[at] as number) <= SPACE) at++;
    this.at = at;
    return bytes[at];
  }

  private take(byte: number): boolean {
    if (this.peek() !== byte) return false;
    this.at++;
    return true;
  }

  /** In protobuf's JSON, a field that is null counts as left out. */
  private takeNull(): boolean {
    this.peek();
    const isNull = this.bytes.toString('latin1', this.at, this.at + 4) === 'null';
    if (isNull) this.at += 4;
    return isNull;
  }

  private expect(byte: number): void {
    if (!this.take(byte)) this.fail();
  }

  private fail(at = this.at): never {
    const place = at < this.bytes.length ? `It goes wrong at byte ${at}` : 'It ends too soon';
    throw invalid({ field: 'body', detail: `Not an ExportTraceServiceRequest in JSON. ${place}.` });
  }
}
