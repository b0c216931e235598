import { PREPARED, queryOne, type Queryable } from '#postgres';
import type { Bounds } from '#protocol';
import type { Pointer } from './redis-format.js';

export interface BatchLimits {
  events: number;
  bytes: number;
}

/** A stretch of the ledger, with its events. */
export interface LedgerPart {
  pointer: Pointer;
  /** For each of the pointer's spans, the envelopes at its end. read-ledger.sql says why some may be missing. */
  envelopes: string[][];
}

/** A row of `read_ledger`. */
interface PassRow {
  last_position: number;
  events: number;
  total_bytes: number;
  stamped_ms: number;
  spans: [workspaceIds: string[], firstSeqs: number[], lastSeqs: number[]];
  envelopes: string;
}

function partOf(rows: PassRow[]): LedgerPart | undefined {
  const [first, last] = [rows[0], rows.at(-1)];
  if (!first || !last) return undefined;
  const after = first.last_position - first.events;
  const { last_position, stamped_ms: stampedAt, total_bytes: totalBytes } = last;
  const part: LedgerPart = { pointer: { after, last: last_position, spans: [], stampedAt, totalBytes }, envelopes: [] };
  let lastPosition = after;
  for (const { spans, envelopes } of rows) {
    const [[workspaceIds, firstSeqs, lastSeqs], texts] = [spans, envelopes.split('\x1e')];
    workspaceIds.forEach((workspaceId, index) => {
      const [firstSeq = 0, lastSeq = 0, text] = [firstSeqs[index], lastSeqs[index], texts[index]];
      lastPosition += lastSeq - firstSeq + 1;
      part.pointer.spans.push({ workspaceId, firstSeq, lastSeq, lastPosition });
      part.envelopes.push(text ? text.split('\n') : []);
    });
  }
  return part;
}

export interface Stamped {
  epoch: string;
  /** How many events this call moved into the ledger. */
  stamped: number;
  head: number;
  /** Whether the limits have left rows in the outbox. */
  hasMore: boolean;
  /** It is above 0 if another relay has the stamping to itself, for at least this long. */
  standbyMs: number;
  /** What was stamped, if that is small. */
  part?: LedgerPart;
}

/**
 * The ledger's head stays locked until the reply has been sent, and a frozen relay reads nothing. So the reply holds events
 * only if it still fits in a socket's buffers.
 */
const MAX_REPLY_BYTES = 24 * 1024;

const STAMP = `
  select epoch, stamped, head, has_more, standby_ms, pass.* from runfeed.stamp_outbox($1, $2, $3) left join lateral (
    select * from runfeed.read_ledger(epoch, head - stamped, 1, 1) where stamped_bytes between 1 and ${MAX_REPLY_BYTES} offset 0
  ) pass on true`;

type StampRow = Pick<Stamped, 'epoch' | 'stamped' | 'head'> & { has_more: boolean; standby_ms: number };

/** With a `relayId`, the other relays stand by for as long as this one goes on stamping. */
export async function stamp(db: Queryable, { events, bytes }: BatchLimits, relayId?: string): Promise<Stamped> {
  const row = await queryOne<StampRow & (PassRow | { spans: null })>(db, STAMP, [events, bytes, relayId], PREPARED);
  const { epoch, stamped, head, has_more: hasMore, standby_ms: standbyMs } = row;
  return { epoch, stamped, head, hasMore, standbyMs, part: row.spans ? partOf([row]) : undefined };
}

/** Reads the ledger after a position. Returns nothing at its end, or if the database has a different epoch now. */
export async function readLedger(
  db: Queryable,
  epoch: string,
  after: number,
  { events, bytes }: BatchLimits,
): Promise<LedgerPart | undefined> {
  const sql = 'select * from runfeed.read_ledger($1, $2, $3, $4)';
  return partOf(await db.query<PassRow>(sql, [epoch, after, events, bytes], PREPARED));
}

export interface Moves extends Bounds {
  epoch: string;
  /** The position up to which `heads` accounts for the ledger. */
  through: number;
  /** Each workspace that has new events, with its last seq. */
  heads: [workspaceId: string, seq: number][];
}

const BOUNDS = `runfeed.current_epoch() as epoch, (select position from runfeed.ledger_floor) as floor,
  (select gaps from runfeed.ledger_floor), (select position from runfeed.ledger_head) as head`;

const READ_MOVES = `
  with moved as (
    select workspace_id, max(last_seq) as seq, max(last_position) as position from (
      select last_position, unnest(workspace_ids) as workspace_id, unnest(last_seqs) as last_seq from runfeed.ledger
      where last_position > $1
        and last_position <= (select min(last_position) + $2 from runfeed.ledger where last_position > $1)
    ) spans group by workspace_id
  )
  select ${BOUNDS}, coalesce(max(position), $1) as through,
    coalesce(json_agg(json_build_array(workspace_id, seq)), '[]') as heads
  from moved`;

/** Reads from the ledger what the Redis index would report, for about `maxEvents`. If that is 0, it returns only the bounds. */
export function readMoves(db: Queryable, after: number, maxEvents: number): Promise<Moves> {
  if (maxEvents > 0) return queryOne(db, READ_MOVES, [after, maxEvents]);
  return queryOne(db, `select ${BOUNDS}, $1::bigint as through, '[]'::json as heads`, [after], PREPARED);
}
