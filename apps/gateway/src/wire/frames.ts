import type { FeedEvent } from '#log';

/** Why the server ended a stream. */
export type CloseCode =
  'draining' | 'too_slow' | 'unavailable' | 'revoked' | 'token_expired' | 'cursor_expired' | 'stale';

export const STREAM_HEADERS = {
  'content-type': 'text/event-stream; charset=utf-8',
  // These keep proxies from buffering or compressing the stream.
  'cache-control': 'no-cache, no-store, no-transform',
  'x-accel-buffering': 'no',
};

/** Jittered, so that clients that were dropped together do not come back together. */
export function retryField(): string {
  return `retry: ${1000 + Math.floor(Math.random() * 2000)}\n`;
}

const idField = (cursor: number | undefined): string => (cursor === undefined ? '' : `id: ${cursor}\n`);

export function namedFrame(name: string, json: string, cursor?: number): string {
  return `event: ${name}\n${idField(cursor)}data: ${json}\n\n`;
}

export function controlFrame(name: string, cursor: number | undefined, data: object): string {
  return namedFrame(name, JSON.stringify(data), cursor);
}

/** A frame that moves the client's cursor and fires no event. */
export function commentFrame(comment: string, cursor: number | undefined): string {
  return `: ${comment}\n${idField(cursor)}\n`;
}

/** Bytes for a stream, with the chunk framing of HTTP/1.1 and without. Both are views of one buffer. */
export class Payload {
  readonly chunked: Buffer;
  private readonly headerLength: number;

  constructor(text: string, bytes = Buffer.byteLength(text)) {
    const header = `${bytes.toString(16)}\r\n`;
    this.headerLength = header.length;
    this.chunked = Buffer.allocUnsafe(header.length + bytes + 2);
    this.chunked.write(`${header}${text}\r\n`);
  }

  get plain(): Buffer {
    return this.chunked.subarray(this.headerLength, -2);
  }
}

let lastEvents: readonly FeedEvent[] = [];
let lastPayload: Payload | undefined;

/** Streams are written one after another and are mostly owed the same events, so the last payload is kept for the next. */
export function payloadOf(events: readonly FeedEvent[]): Payload {
  let same = events.length === lastEvents.length;
  for (let index = 0; same && index < events.length; index++) same = events[index] === lastEvents[index];
  if (same && lastPayload) return lastPayload;

  let [text, bytes] = ['', 0];
  for (const event of events) {
    text += event.frame;
    bytes += event.bytes;
  }
  lastEvents = events.slice();
  return (lastPayload = new Payload(text, bytes));
}
