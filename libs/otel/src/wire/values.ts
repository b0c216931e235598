// Turns decoded messages into spans. Those from JSON have been checked against no schema, so any part may be of any type.
import { KINDS, STATUSES, type Attributes, type Span, type Value } from '../span.js';

export type Message = Record<string, unknown>;

/** A 64-bit integer as the protobuf library gives it. */
interface Long {
  toNumber: () => number;
  toString: () => string;
}

export const isMessage = (value: unknown): value is Message =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

const isLong = (value: unknown): value is Long => typeof (value as Partial<Long> | null)?.toNumber === 'function';
const messagesIn = (list: unknown): Message[] => (Array.isArray(list) ? list.filter(isMessage) : []);
const textOf = (value: unknown): string => (typeof value === 'string' ? value : '');

/** The library gives a field that was not sent its default, but only through the prototype. */
const own = (message: Message, name: string): unknown => (Object.hasOwn(message, name) ? message[name] : undefined);

/** JSON may give any number as a string. */
function numberOf(value: unknown): number {
  if (isLong(value)) return value.toNumber();
  return typeof value === 'number' || (typeof value === 'string' && value !== '') ? Number(value) : NaN;
}

function integerOf(value: unknown): Value {
  const number = numberOf(value);
  if (Number.isSafeInteger(number)) return number;
  // As a JSON number it has already lost digits, and could name another customer.
  const digits = isLong(value) ? value.toString() : textOf(value);
  return /^-?\d+$/.test(digits) ? digits : null;
}

function valueOf(any: unknown): Value {
  if (!isMessage(any)) return null;
  const text = own(any, 'stringValue');
  if (typeof text === 'string') return text;
  const integer = own(any, 'intValue');
  if (integer != null) return integerOf(integer);
  const flag = own(any, 'boolValue');
  if (typeof flag === 'boolean') return flag;
  if (isMessage(any.arrayValue)) return messagesIn(any.arrayValue.values).map((item) => textOf(item.stringValue));
  const number = numberOf(own(any, 'doubleValue'));
  return Math.abs(number) <= Number.MAX_SAFE_INTEGER ? number : null;
}

export function attributesOf({ attributes }: Message, reads: (key: string) => boolean): Attributes {
  const kept: Attributes = new Map();
  for (const { key, value } of messagesIn(attributes)) {
    if (typeof key === 'string' && reads(key)) kept.set(key, valueOf(value));
  }
  return kept;
}

const NOT_ALL_ZERO = /^0*[1-9a-f][\da-f]*$/;

function idOf(value: unknown, bytes: number): string | undefined {
  const hex = Buffer.isBuffer(value) ? value.toString('hex') : textOf(value).toLowerCase();
  return hex.length === 2 * bytes && NOT_ALL_ZERO.test(hex) ? hex : undefined;
}

/** OTLP forbids the names of enums, but some senders use them. To pass over `STATUS_CODE_ERROR` would hide a failure. */
function enumOf<Name extends string>(value: unknown, names: readonly Name[]): Name | undefined {
  return names[numberOf(value ?? 0)] ?? names.find((name) => textOf(value).toUpperCase().endsWith(name));
}

export const isException = ({ name }: Message): boolean => name === 'exception';

export function spanOf(span: Message, reads: (key: string) => boolean): Span {
  const status = isMessage(span.status) ? span.status : { code: span.status };
  const exception = messagesIn(span.events).findLast(isException);
  return {
    traceId: idOf(span.traceId, 16),
    spanId: idOf(span.spanId, 8),
    parentSpanId: idOf(span.parentSpanId, 8),
    name: textOf(span.name),
    kind: enumOf(span.kind, KINDS) ?? 'UNSPECIFIED',
    startMs: numberOf(span.startTimeUnixNano) / 1e6,
    endMs: numberOf(span.endTimeUnixNano) / 1e6,
    // A status that is not known cannot be taken for a success.
    status: enumOf(status.code, STATUSES) ?? 'ERROR',
    statusMessage: textOf(status.message),
    attributes: attributesOf(span, reads),
    exception: exception && attributesOf(exception, reads),
  };
}
