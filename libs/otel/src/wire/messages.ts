// The messages of OTLP's trace service, with only the fields that Runfeed reads or writes. Other fields are skipped as
// unknown. No message here holds one of its own type, so a body cannot make decoding go deep.
import protobuf, { type IField } from 'protobufjs/light.js';

const one = (id: number, type: string): IField => ({ id, type });
const many = (id: number, type: string): IField => ({ id, type, rule: 'repeated' });

const MESSAGES = {
  Request: { resourceSpans: many(1, 'ResourceSpans') },
  ResourceSpans: { resource: one(1, 'Resource'), scopeSpans: many(2, 'ScopeSpans') },
  Resource: { attributes: many(1, 'KeyValue') },
  ScopeSpans: { spans: many(2, 'Span') },
  Span: {
    traceId: one(1, 'bytes'),
    spanId: one(2, 'bytes'),
    parentSpanId: one(4, 'bytes'),
    name: one(5, 'string'),
    kind: one(6, 'int32'),
    startTimeUnixNano: one(7, 'fixed64'),
    endTimeUnixNano: one(8, 'fixed64'),
    attributes: many(9, 'KeyValue'),
    events: many(11, 'Event'),
    status: one(15, 'SpanStatus'),
  },
  Event: { name: one(2, 'string'), attributes: many(3, 'KeyValue') },
  SpanStatus: { message: one(2, 'string'), code: one(3, 'int32') },
  KeyValue: { key: one(1, 'string'), value: one(2, 'AnyValue') },
  AnyValue: {
    stringValue: one(1, 'string'),
    boolValue: one(2, 'bool'),
    intValue: one(3, 'int64'),
    doubleValue: one(4, 'double'),
    arrayValue: one(5, 'ArrayValue'),
  },
  ArrayValue: { values: many(1, 'ArrayItem') },
  ArrayItem: { stringValue: one(1, 'string') },

  Response: { partialSuccess: one(1, 'PartialSuccess') },
  PartialSuccess: { rejectedSpans: one(1, 'int64'), errorMessage: one(2, 'string') },
  /** This is `google.rpc.Status`. */
  Status: { message: one(2, 'string') },
};

// On the wire, proto2 is the same as OTLP's proto3. It lets a string hold bytes that are not UTF-8, where proto3 would
// refuse the whole span.
const root = protobuf.Root.fromJSON({
  nested: Object.fromEntries(Object.entries(MESSAGES).map(([name, fields]) => [name, { edition: 'proto2', fields }])),
}).resolveAll();

export const messageType = (name: keyof typeof MESSAGES): protobuf.Type => root.lookupType(name);

/** Gives the type of a field that holds a message. */
export const typeOf = ({ resolvedType }: protobuf.Field): protobuf.Type | undefined =>
  resolvedType instanceof protobuf.Type ? resolvedType : undefined;
