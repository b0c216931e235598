import type { Span } from '#protocol';
import { databaseOf } from '../recovery/recovery.js';

/** Every key contains the database's epoch, so what another database or a lost commit left in Redis is never served. */
export const indexKey = (epoch: string): string => `runfeed:${epoch}:pointers`;
export const logKey = (epoch: string, workspaceId: string): string => `runfeed:${epoch}:log:${workspaceId}`;
/** Holds the epoch that was published last, so that a relay can find its streams after a recovery. */
export const lastEpochKey = (epoch: string): string => `runfeed:${databaseOf(epoch)}:epoch`;

/** An entry's id is its seq or position, so a cursor needs no translation. */
export const entryId = (cursor: number): string => `${cursor}-0`;
export const cursorOf = (id: string): number => Number.parseInt(id, 10);

export type RedisEntry = [id: string, fields: string[]];

/** An entry of the Redis index. It lists the events that have the positions `after < position <= last`. */
export interface Pointer {
  after: number;
  last: number;
  spans: Span[];
  /** When its last span was stamped, in milliseconds. */
  stampedAt: number;
  /** The bytes of every envelope up to `last`, since the ledger began. */
  totalBytes: number;
}

type Encoded = [after: number, stampedAt: number, totalBytes: number, spans: [string, number, number][]];

export function encodePointer({ after, stampedAt, totalBytes, spans }: Pointer): string {
  const encoded: Encoded = [after, stampedAt, totalBytes, spans.map((s) => [s.workspaceId, s.firstSeq, s.lastSeq])];
  return JSON.stringify(encoded);
}

export function decodePointer([id, [, value = '']]: RedisEntry): Pointer {
  const [after, stampedAt, totalBytes, encodedSpans] = JSON.parse(value) as Encoded;
  let lastPosition = after;
  const spans = encodedSpans.map(([workspaceId, firstSeq, lastSeq]) => {
    lastPosition += lastSeq - firstSeq + 1;
    return { workspaceId, firstSeq, lastSeq, lastPosition };
  });
  return { after, last: cursorOf(id), spans, stampedAt, totalBytes };
}
