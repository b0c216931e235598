import protobuf, { type Field, type Type } from 'protobufjs/light.js';
import { invalid, type Pausable } from '#protocol';
import { Cursor, LONG, SHORT_BYTES, Unreadable, type Visit } from './cursor.js';
import { typeOf } from './messages.js';

const [LENGTH_DELIMITED, START_GROUP] = [2, 3];

type Scalar = 'bytes' | 'string' | 'bool' | 'int32' | 'int64' | 'fixed64' | 'double';

const wireTypeOf = (field: Field): number =>
  typeOf(field) ? LENGTH_DELIMITED : protobuf.types.basic[field.type as Scalar];

/** Reads OTLP's binary encoding. */
export class ProtobufCursor extends Cursor {
  private readonly reader: protobuf.Reader;
  /** Where the value at the cursor ends. */
  private valueEnd = 0;

  constructor(bytes: Buffer) {
    super();
    this.reader = protobuf.Reader.create(bytes);
  }

  *walkBody(type: Type, visit: Visit): Pausable<void> {
    try {
      yield* this.walkTo(this.reader.len, type, visit);
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      const detail =
        'Not an ExportTraceServiceRequest in protobuf. Check the Content-Type and Content-Encoding headers.';
      throw invalid({ field: 'body', detail });
    }
  }

  walk(type: Type, visit: Visit): Pausable<void> {
    this.reader.size();
    return this.walkTo(this.valueEnd, type, visit);
  }

  // oxlint-disable-next-line require-yield -- A value's length comes before it, so nothing here takes long.
  *decode(field: Field): Pausable<unknown> {
    const { reader, valueEnd } = this;
    const type = typeOf(field);
    if (!type) return reader[field.type as Scalar]();
    if (valueEnd - reader.pos > SHORT_BYTES) return LONG;
    try {
      return type.decode(reader, reader.size());
    } catch {
      [reader.pos, reader.len] = [valueEnd, reader.buf.length];
      throw new Unreadable();
    }
  }

  private *walkTo(end: number, type: Type, visit: Visit): Pausable<void> {
    try {
      while (this.reader.pos < end) {
        this.countPart();
        const field = this.nextField(type, end);
        if (field) yield* visit(field);
        yield;
      }
    } finally {
      this.reader.pos = end;
    }
  }

  /** Moves to the next value, which it has checked to lie before `end`. It moves past one that `type` does not know. */
  private nextField(type: Type, end: number): Field | undefined {
    const { reader } = this;
    try {
      const tag = reader.tag();
      const [id, wireType, start] = [tag >>> 3, tag & 7, reader.pos];
      // OTLP cannot have groups, and the library would skip one of any size without a pause.
      if (wireType !== START_GROUP && reader.skipType(wireType, 0, id).pos <= end) {
        const field = type.fieldsById[id];
        if (!field || wireTypeOf(field) !== wireType) return undefined;
        [this.valueEnd, reader.pos] = [reader.pos, start];
        return field;
      }
    } catch {
      // The library's messages give only offsets, which tell a user nothing.
    }
    throw new Unreadable();
  }
}
