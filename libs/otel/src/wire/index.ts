// OTLP/HTTP's two encodings. The protobuf library comes with this file, so it is loaded at the first export.
import type { Pausable, TracesReply } from '#protocol';
import type { SpanSink } from '../span.js';
import { JsonCursor } from './json-cursor.js';
import { messageType } from './messages.js';
import { ProtobufCursor } from './protobuf-cursor.js';
import { SpanReader } from './read-spans.js';

export interface Encoding {
  contentType: string;
  read: (bytes: Buffer, sink: SpanSink) => Pausable<void>;
  write: (type: 'Response' | 'Status', message: TracesReply | { message: string }) => Buffer;
}

export const PROTOBUF: Encoding = {
  contentType: 'application/x-protobuf',
  read: (bytes, sink) => new SpanReader(new ProtobufCursor(bytes), sink).request(),
  write: (name, message) => {
    const type = messageType(name);
    return Buffer.from(type.encode(type.fromObject(message)).finish());
  },
};

export const JSON_ENCODING: Encoding = {
  contentType: 'application/json',
  read: (bytes, sink) => new SpanReader(new JsonCursor(bytes), sink).request(),
  write: (_name, message) => Buffer.from(JSON.stringify(message)),
};

export function encodingOf(contentType = ''): Encoding | undefined {
  const mediaType = contentType.split(';', 1)[0]?.trim().toLowerCase();
  return [PROTOBUF, JSON_ENCODING].find((encoding) => encoding.contentType === mediaType);
}
