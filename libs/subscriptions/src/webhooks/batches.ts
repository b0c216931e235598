// How many events go into one request. This does no I/O.
import type { LogEntry } from '#log';
import { goesOneByOne } from '../next-events.js';
import type { Endpoint } from './delivery-store.js';
import { largestBatchOf } from './formats.js';

/** A batch is sent again as it is this often, since most failures have nothing to do with its size. */
const TRIES_AT_FULL_SIZE = 3;

/** Not every endpoint answers 413 to a body that is too large. Some drop the connection, time out or answer 500. */
export function batchSizeOf(endpoint: Endpoint): number {
  if (goesOneByOne(endpoint)) return 1;
  const halvings = Math.max(0, endpoint.failures - TRIES_AT_FULL_SIZE + 1);
  return Math.max(1, Math.floor(largestBatchOf(endpoint) / 2 ** halvings));
}

export const bytesOf = (events: LogEntry[]): number =>
  events.reduce((sum, { envelope }) => sum + Buffer.byteLength(envelope), 0);

/** Takes at least one event, however large. */
export function takeBatch(events: LogEntry[], from: number, size: number, maxBytes: number | null): LogEntry[] {
  const batch = events.slice(from, from + size);
  if (maxBytes === null) return batch;
  let bytes = 0;
  return batch.filter(({ envelope }, index) => (bytes += Buffer.byteLength(envelope)) <= maxBytes || index === 0);
}
