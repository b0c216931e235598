import type { Queryable } from '#postgres';
import { pastGap, withPosition, type Bounds, type Principal, type View } from '#protocol';
import { boundsSql, envelopeWithin, Parameters, revokedSql, selectShown, viewSql } from './view-sql.js';

export interface LogQuery {
  /** `null` reads the log of all workspaces, whose cursors are positions. */
  workspaceId: string | null;
  view: View;
  /** The window is `after < cursor <= until`. */
  after: number;
  until: number;
  newestFirst?: boolean;
  limit: number;
  maxBytes: number;
  /** A key whose revocation is looked up in the same snapshot. */
  reader?: Principal;
}

export interface LogEntry {
  cursor: number;
  envelope: string;
}

export interface LogPage extends Bounds {
  epoch: string;
  /** The entries are ordered in the direction of reading. */
  entries: LogEntry[];
  hasMore: boolean;
  /** For a read forward: the cursor up to which `entries` holds all that the view shows. */
  through: number;
  readerRevoked: boolean;
}

interface Row extends Bounds {
  epoch: string;
  revoked: boolean;
  cursor: number | null;
  envelope: string | null;
}

/**
 * The window leaves out the floor, because nothing is stored at or below it. Adding it would do harm: given a bound
 * whose value it cannot see, the planner assumes that the window is small and reads all of it.
 */
function readLogStatement(query: LogQuery): [sql: string, values: unknown[]] {
  const { workspaceId, view, reader } = query;
  const parameters = new Parameters();
  const direction = query.newestFirst ? 'desc' : 'asc';
  const [after, until] = [parameters.bind(query.after, 'bigint'), parameters.bind(query.until, 'bigint')];
  const limit = parameters.bind(query.limit + 1, 'int');

  const ofWorkspace = (): string => {
    const window = `workspace_id = ${parameters.bind(workspaceId, 'text')} and seq > ${after} and seq <= ${until}`;
    return selectShown({ table: 'events', window, direction, limit, value: 'envelope' }, view, parameters);
  };
  // "offset 0" keeps the ledger as the outer loop, so that the read ends as soon as the page is full.
  const ofAll = (): string => `
    select l.last_position - l.last_seq + e.seq as cursor, e.envelope
    from (
      select * from runfeed.ledger_spans
      where pass_position > ${after} and pass_position <= coalesce(
        (select min(last_position) from runfeed.ledger where last_position >= ${until}), ${until})
        and last_position > ${after} and last_position - (last_seq - first_seq) <= ${until}
      order by pass_position ${direction}, last_position ${direction} offset 0
    ) l, lateral (
      select seq, envelope from runfeed.events
      where workspace_id = l.workspace_id and ${viewSql(view, parameters)}
        and seq >= greatest(l.first_seq, l.last_seq - l.last_position + ${after} + 1)
        and seq <= least(l.last_seq, l.last_seq - l.last_position + ${until})
      offset 0
    ) e
    order by l.pass_position ${direction}, l.last_position ${direction}, e.seq ${direction} limit ${limit}`;

  const revoked = reader ? revokedSql(reader, parameters) : 'false';
  const sql = `
    select bounds.*, ${revoked} as revoked, page.*
    from (${boundsSql(workspaceId, parameters)}) bounds
    left join (
      select cursor, ${envelopeWithin(parameters.bind(query.maxBytes, 'int'), `cursor ${direction}`)}
      from (${workspaceId === null ? ofAll() : ofWorkspace()}) found (cursor, envelope)
    ) page on true
    order by cursor ${direction}`;
  return [sql, parameters.values];
}

/** Reads a window of a log, its floor and its head in one snapshot. Returns `undefined` for an unknown workspace. */
export async function readLog(db: Queryable, query: LogQuery): Promise<LogPage | undefined> {
  const rows = await db.query<Row>(...readLogStatement(query));
  if (!rows[0]) return undefined;
  const { epoch, floor, head, gaps, revoked, cursor: first } = rows[0];
  const entries: LogEntry[] = [];
  for (const { cursor, envelope } of rows) {
    if (cursor === null || envelope === null || entries.length === query.limit) break;
    entries.push({ cursor, envelope: query.workspaceId === null ? withPosition(envelope, cursor) : envelope });
  }
  const hasMore = first !== null && rows.length > entries.length;
  const through = hasMore ? (entries.at(-1)?.cursor ?? query.after) : pastGap(Math.min(query.until, head), gaps);
  return { epoch, floor, head, gaps, entries, hasMore, through, readerRevoked: revoked };
}

/** The `count` events of a workspace that follow `after`. */
export interface SeqRange {
  workspaceId: string;
  after: number;
  count: number;
}

export interface RangeContents extends Bounds {
  epoch: string;
  /** The envelopes from `after + 1` on, in a row. It is empty if retention has removed that event, or a gap begins there. */
  envelopes: string[];
}

/** The ranges of many workspaces share a statement, so a long one is cut short. */
const MAX_RANGE_BYTES = 256 * 1024;

const READ_RANGES = `
  select (select runfeed.current_epoch()) as epoch,
    coalesce((select gaps from runfeed.workspaces where id = r.workspace_id), '[]') as gaps,
    coalesce((select floor_seq from runfeed.workspaces where id = r.workspace_id), 0) as floor,
    coalesce((select head_seq from runfeed.heads where workspace_id = r.workspace_id), 0) as head,
    (select string_agg(envelope, e'\\n' order by seq) from (
       select seq, ${envelopeWithin(String(MAX_RANGE_BYTES), 'seq')} from runfeed.events e
       where e.workspace_id = r.workspace_id and e.seq > r.after and e.seq <= r.after + r.count
     ) fitting) as envelopes
  from unnest($1::text[], $2::bigint[], $3::int[]) with ordinality r (workspace_id, after, count, n)
  order by n`;

/** Reads ranges of many workspaces' logs in one statement. */
export async function readRanges(db: Queryable, ranges: SeqRange[]): Promise<RangeContents[]> {
  const rows = await db.query<Bounds & { epoch: string; envelopes: string | null }>(READ_RANGES, [
    ranges.map((range) => range.workspaceId),
    ranges.map((range) => range.after),
    ranges.map((range) => range.count),
  ]);
  return rows.map(({ envelopes, ...bounds }, index) => {
    const whole = (ranges[index]?.after ?? 0) >= bounds.floor;
    return { ...bounds, envelopes: whole && envelopes !== null ? envelopes.split('\n') : [] };
  });
}

/** Reads each log's bounds. A workspace that does not exist has a head of 0. */
export function readBounds(db: Queryable, workspaceIds: string[]): Promise<RangeContents[]> {
  return readRanges(
    db,
    workspaceIds.map((workspaceId) => ({ workspaceId, after: 0, count: 0 })),
  );
}

export async function readBoundsOf(db: Queryable, workspaceId: string): Promise<Bounds> {
  const [bounds] = await readBounds(db, [workspaceId]);
  return bounds ?? { floor: 0, head: 0, gaps: [] };
}
