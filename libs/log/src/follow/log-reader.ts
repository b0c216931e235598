import type { Queryable } from '#postgres';
import { pastGap, positionIn, Problem, WHOLE_LOG, withPosition, type Principal, type View } from '#protocol';
import { Batcher, counter } from '#runtime';
import type { RedisLogReader, RedisRange } from '../ledger/redis-reader.js';
import { readLog, readRanges, type SeqRange } from '../read/read-log.js';
import { FeedEvent, type Slice } from './feed-event.js';

export const logReads = counter('log_reads_total', 'Events read for subscribers, by where they were found.', 'source');
for (const source of ['memory', 'redis', 'postgres']) logReads.inc({ source }, 0);

const MAX_EVENTS_PER_ROUND = 1024;
/** Redis cannot limit a read by bytes. This many of the largest events are 8 MiB. */
const MAX_EVENTS_PER_WORKSPACE = 128;
const MAX_SELECTION_BYTES = 192 * 1024;

/** A range of one epoch's log. A null `workspaceId` means the log of all workspaces, whose cursors are positions. */
export interface LogRange {
  epoch: string;
  workspaceId: string | null;
  after: number;
  count: number;
}

type WorkspaceRange = SeqRange & { epoch: string };

const otherEpoch = (): Problem => new Problem('unavailable', 'The database was replaced or restored.');

function sliceOf(after: number, envelopes: string[]): Slice {
  const events = envelopes.map((envelope, index) => new FeedEvent(after + index + 1, envelope));
  return { kind: 'events', events, through: after + events.length };
}

/** Reads from Redis, and falls back to PostgreSQL for what Redis lacks. Concurrent reads share round trips. */
export class LogReader {
  private readonly workspaces = new Batcher<WorkspaceRange, Slice | undefined>({
    run: (ranges) => this.readWorkspaces(ranges),
    keyOf: ({ epoch, workspaceId, after, count }) => `${epoch}${workspaceId}/${after}/${count}`,
    weightOf: (range) => range.count,
    maxWeight: MAX_EVENTS_PER_ROUND,
    tenants: { of: (range) => range.workspaceId, maxWeight: MAX_EVENTS_PER_WORKSPACE },
  });

  constructor(
    private readonly redis: RedisLogReader,
    private readonly db: Queryable,
  ) {}

  /** Reads up to `count` events without checking visibility. The log must be known to reach `after + count`. */
  async read(wanted: LogRange): Promise<Slice> {
    const range = { ...wanted, count: Math.min(wanted.count, MAX_EVENTS_PER_WORKSPACE) };
    const { workspaceId } = range;
    const slice = await (workspaceId === null ? this.readAll(range) : this.workspaces.call({ ...range, workspaceId }));
    if (!slice) throw otherEpoch();
    return slice;
  }

  private async readWorkspaces(ranges: WorkspaceRange[]): Promise<(Slice | undefined)[]> {
    const epoch = ranges.at(-1)?.epoch ?? '';
    const cached = await this.redis.readRanges(epoch, ranges).catch(() => []);
    const holes = ranges.filter((_range, index) => !cached[index]?.length);
    const stored = holes.length > 0 ? await readRanges(this.db, holes) : [];

    let [hole, fromRedis] = [0, 0];
    const slices = ranges.map((range, index): Slice | undefined => {
      const envelopes = cached[index] ?? [];
      fromRedis += envelopes.length;
      if (envelopes.length > 0) return range.epoch === epoch ? sliceOf(range.after, envelopes) : undefined;
      const contents = stored[hole++];
      if (contents?.epoch !== range.epoch) return undefined;
      if (range.after < contents.floor) return { kind: 'expired', floor: contents.floor };
      const through = pastGap(range.after + 1, contents.gaps);
      if (through > range.after + 1) return { kind: 'events', events: [], through };
      logReads.inc({ source: 'postgres' }, contents.envelopes.length);
      return sliceOf(range.after, contents.envelopes);
    });
    logReads.inc({ source: 'redis' }, fromRedis);
    return slices;
  }

  private async readAll(range: LogRange): Promise<Slice> {
    const { epoch, after, count } = range;
    const envelopes = await readPositions(this.redis, epoch, after, count).catch(() => []);
    if (envelopes.length === 0) return selectFromPostgres(this.db, range, after + count, WHOLE_LOG);
    logReads.inc({ source: 'redis' }, envelopes.length);
    return sliceOf(
      after,
      envelopes.map((envelope, index) => withPosition(envelope, after + index + 1)),
    );
  }
}

/**
 * Has PostgreSQL select a view's events up to `until`. The view may hide the event that revokes the reader's own key,
 * so the key is checked in the same snapshot.
 */
export async function selectFromPostgres(
  db: Queryable,
  { epoch, workspaceId, after, count }: LogRange,
  until: number,
  view: View,
  reader?: Principal,
): Promise<Slice> {
  const page = await readLog(db, {
    workspaceId,
    view,
    after,
    until,
    limit: count,
    maxBytes: MAX_SELECTION_BYTES,
    reader,
  });
  if (page?.epoch !== epoch) throw otherEpoch();
  if (page.readerRevoked) return { kind: 'revoked' };
  if (after < page.floor) return { kind: 'expired', floor: page.floor };
  logReads.inc({ source: 'postgres' }, page.entries.length);
  const events = page.entries.map(({ cursor, envelope }) => new FeedEvent(cursor, envelope));
  return { kind: 'events', events, through: page.through };
}

/**
 * Reads the envelopes of all workspaces after a position, in order, up to the first gap in Redis. The index gives the
 * order, and each workspace's Redis stream gives the events.
 */
async function readPositions(redis: RedisLogReader, epoch: string, after: number, count: number): Promise<string[]> {
  const ranges = new Map<string, RedisRange>();
  const order: RedisRange[] = [];
  for (const span of (await redis.readPointers(epoch, after)).flatMap((pointer) => pointer.spans)) {
    const next = after + order.length + 1;
    if (positionIn(span, span.firstSeq) > next || order.length === count) break;
    // Racing relays write pointers that overlap.
    const wanted = Math.min(span.lastPosition - next + 1, count - order.length);
    if (wanted <= 0) continue;
    const { workspaceId } = span;
    const range = ranges.get(workspaceId) ?? {
      workspaceId,
      after: span.lastSeq - span.lastPosition + next - 1,
      count: 0,
    };
    ranges.set(workspaceId, range);
    range.count += wanted;
    for (let n = 0; n < wanted; n++) order.push(range);
  }

  const wanted = [...ranges.values()];
  const found = await redis.readRanges(epoch, wanted);
  const queues = new Map(wanted.map((range, index) => [range, (found[index] ?? []).reverse()]));
  const envelopes: string[] = [];
  for (const range of order) {
    const envelope = queues.get(range)?.pop();
    if (envelope === undefined) break;
    envelopes.push(envelope);
  }
  return envelopes;
}
