import { queryOne, type Queryable } from '#postgres';
import type { Bounds, Span } from '#protocol';

export interface BatchLimits {
  events: number;
  bytes: number;
}

export interface Stamped {
  epoch: string;
  /** How many events this call moved into the ledger. */
  stamped: number;
  head: number;
  /** Whether the limits, or a later commit, have left rows in the outbox. */
  hasMore: boolean;
}

export function stamp(db: Queryable, limits: BatchLimits): Promise<Stamped> {
  const sql = 'select *, stamped > 0 and runfeed.has_unstamped() as "hasMore" from runfeed.stamp_outbox($1, $2)';
  return queryOne(db, sql, [limits.events, limits.bytes]);
}

export interface LedgerEntry extends Span {
  totalBytes: number;
  stampedAt: Date;
  /** The envelopes at the end of the span. Retention may have removed the earlier ones. */
  envelopes: string[];
}

/** Reads the ledger after a position, with its events. Returns nothing if the database has a different epoch now. */
export async function readLedger(
  db: Queryable,
  epoch: string,
  after: number,
  limits: BatchLimits,
): Promise<LedgerEntry[]> {
  const rows = await db.query<Omit<LedgerEntry, 'envelopes'> & { envelopes: string | null }>(
    `select workspace_id as "workspaceId", first_seq as "firstSeq", last_seq as "lastSeq",
       last_position as "lastPosition", total_bytes as "totalBytes", stamped_at as "stampedAt", envelopes
     from runfeed.read_ledger($1, $2, $3, $4)`,
    [epoch, after, limits.events, limits.bytes],
  );
  return rows.map((row) => ({ ...row, envelopes: row.envelopes?.split('\n') ?? [] }));
}

export interface Moves extends Bounds {
  epoch: string;
  /** The position up to which `heads` accounts for the ledger. */
  through: number;
  /** Each workspace that has new events, with its last seq. */
  heads: [workspaceId: string, seq: number][];
}

const READ_MOVES = `
  with moved as (
    select workspace_id, max(last_seq) as seq, max(last_position) as position
    from (select * from runfeed.ledger where last_position > $1 order by last_position limit $2) l
    group by workspace_id
  )
  select runfeed.current_epoch() as epoch, (select position from runfeed.ledger_floor) as floor,
    (select gaps from runfeed.ledger_floor), (select position from runfeed.ledger_head) as head, coalesce(max(position), $1) as through,
    coalesce(json_agg(json_build_array(workspace_id, seq)), '[]') as heads
  from moved`;

/** Reads from the ledger what the Redis index would report. If `maxRows` is 0, it returns only the bounds. */
export function readMoves(db: Queryable, after: number, maxRows: number): Promise<Moves> {
  return queryOne(db, READ_MOVES, [after, maxRows]);
}
