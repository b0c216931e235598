import { queryOne, type Queryable } from '../pool.js';
import { idempotencyConflict } from '../writes/claims.js';
import { claimsArgument, type WriteRequest } from './append.js';
import { draftArguments } from './draft-literal.js';
import type { BatchLimits } from './stamp.js';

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

/** Steps through the index from one workspace to the next, so a long backlog costs no more than a short one. */
export async function workspacesWithStaged(db: Queryable): Promise<string[]> {
  const rows = await db.query<{ id: string }>(
    `with recursive found (id) as (
       select min(workspace_id) from runfeed.staged
       union all
       select (select min(workspace_id) from runfeed.staged where workspace_id > found.id) from found where id is not null
     ) select id from found where id is not null`,
  );
  return rows.map(({ id }) => id);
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
  return queryOne(db, 'select * from runfeed.append_staged($1, $2, $3, $4, $5, $6, $7)', [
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
  const sql = 'select runfeed.set_aside_staged($1, $2, $3) as count';
  return (await queryOne<{ count: number }>(db, sql, [ids, reason.replaceAll('\0', ''), keepBody])).count;
}

/** Deletes a bounded number of the rows that were set aside over 7 days ago, and says how many. */
export async function expireSetAside(db: Queryable): Promise<number> {
  const deleted = await db.query(
    `delete from runfeed.set_aside where id = any (array(
       select id from runfeed.set_aside where set_aside_at < now() - interval '7 days' limit 200 for update skip locked
     )) returning id`,
  );
  return deleted.length;
}
