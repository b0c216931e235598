import { audited, claimsArgument, draftArguments, idempotencyConflict, workspacesIn } from '#log';
import type { BatchLimits, WriteRequest } from '#log';
import { queryOne, type Queryable } from '#postgres';
import { auditDraft, type Principal, type SetAsideRow } from '#protocol';

/** One call of `runfeed.emit` or `runfeed.record_run`. */
export interface StagedRow {
  id: number;
  kind: 'event' | 'run';
  body: string;
}

export interface StagedWrite extends WriteRequest {
  id: number;
}

export interface StagedOutcome {
  /** `overtaken`: another relay took one of the rows, and nothing was done. */
  outcome: 'appended' | 'busy' | 'overtaken' | 'no_workspace';
  set_aside: number;
}

export const OLDEST_STAGED_AT = '(select staged_at from runfeed.staged order by id limit 1)';

export async function workspacesWithStaged(db: Queryable): Promise<string[]> {
  return (await db.query<{ workspace: string }>(workspacesIn('staged'))).map(({ workspace }) => workspace);
}

/** A workspace's oldest rows: at least one, and none that would start past the limit of bytes. */
export function readStaged(db: Queryable, workspaceId: string, limits: BatchLimits): Promise<StagedRow[]> {
  return db.query(
    `select id, kind, body from (
       select *, sum(octet_length(body)) over (order by id) - octet_length(body) as bytes_before
       from runfeed.staged where workspace_id = $1 order by id limit $2
     ) oldest where bytes_before < $3 order by id`,
    [workspaceId, limits.events, limits.bytes],
  );
}

/** Takes writes of one workspace, of which no two make the same claim. */
export function appendStaged(db: Queryable, writes: StagedWrite[], wait: boolean): Promise<StagedOutcome> {
  return queryOne(db, 'select * from runfeed.append_staged_rows($1, $2, runfeed.drafts_of($3), $4, $5, $6, $7)', [
    writes[0]?.workspaceId,
    writes.map(({ id }) => id),
    ...draftArguments(writes.map(({ drafts }) => drafts)),
    claimsArgument(writes),
    wait,
    idempotencyConflict().message,
  ]);
}

/** Says how many of the rows were still staged. */
export async function setAside(db: Queryable, ids: number[], reason: string, keepBody = true): Promise<number> {
  const sql = 'select runfeed.set_aside_rows($1, $2, $3) as count';
  return (await queryOne<{ count: number }>(db, sql, [ids, reason.replaceAll('\0', ''), keepBody])).count;
}

/**
 * Deletes a bounded number of the rows that have no body, as their workspace is gone, and says how many. Any other row was
 * committed by its writer, so it stays until someone replays or discards it.
 */
export async function expireSetAside(db: Queryable): Promise<number> {
  const deleted = await db.query(
    `delete from runfeed.set_aside where id = any (array(
       select id from runfeed.set_aside where body is null and refused_at < now() - interval '7 days' limit 200 for update skip locked
     )) returning id`,
  );
  return deleted.length;
}

/** Counts the rows that can still be replayed. */
export async function countSetAside(db: Queryable): Promise<number> {
  return (await queryOne<{ count: number }>(db, 'select count(body) from runfeed.set_aside')).count;
}

const SHOWN_CHARACTERS = 65_536;
const PAGE_BYTES = 1024 * 1024;

/** Oldest first. `body` is null from the row on that would start past the page's bytes. */
export function listSetAside(db: Queryable, workspaceId: string, after: number, limit: number) {
  const shownBytes = `least(octet_length(body), ${4 * SHOWN_CHARACTERS})`;
  return db.query<
    Omit<SetAsideRow, 'body' | `${string}_at`> & { body: string | null; staged_at: Date; set_aside_at: Date }
  >(
    `select id, kind, reason, staged_at, refused_at as set_aside_at, octet_length(body) as bytes,
       case when sum(${shownBytes}) over (order by id) - ${shownBytes} < ${PAGE_BYTES}
         then left(body, ${SHOWN_CHARACTERS}) end as body
     from runfeed.set_aside where workspace_id = $1 and id > $2 and body is not null order by id limit $3`,
    [workspaceId, after, limit],
  );
}

const TAKE_SET_ASIDE = 'delete from runfeed.set_aside where workspace_id = $1 and id = $2 and body is not null';

/** The row keeps its id and its time, by which an erasure finds it in either table. */
const RESTAGE_TAKEN = `insert into runfeed.staged (id, staged_at, workspace_id, kind, body)
  overriding system value select id, staged_at, workspace_id, kind, body from taken returning id`;

export interface SetAsideChange {
  by: Principal;
  workspaceId: string;
  id: number;
}

/** Says whether there was such a row. Its body is not returned, since a statement that holds a lock must return little. */
export async function replaySetAside(db: Queryable, { by, workspaceId, id }: SetAsideChange): Promise<boolean> {
  const event = auditDraft('set_aside.replayed', by, workspaceId, { name: String(id) });
  const sql = `select id from runfeed.set_aside, head where workspace_id = $1 and id = $2 and body is not null for update of set_aside`;
  const steps = { taken: `${TAKE_SET_ASIDE} and exists (select from changed) returning *`, staged: RESTAGE_TAKEN };
  return Boolean(await audited(db, event, { sql, values: [workspaceId, id], steps }));
}

/** Says whether there was such a row. */
export async function discardSetAside(db: Queryable, { by, workspaceId, id }: SetAsideChange): Promise<boolean> {
  const event = auditDraft('set_aside.discarded', by, workspaceId, { name: String(id) });
  const sql = `${TAKE_SET_ASIDE} and exists (select from head) returning id`;
  return Boolean(await audited(db, event, { sql, values: [workspaceId, id] }));
}
