import { queryOne, type Queryable } from '#postgres';
import { copyIntoClaims, type StoredRun } from '../write/claims.js';
import { cutSql } from './stream-cutter.js';

/** An SQL condition: whether a workspace's events up to a seq must not be deleted yet. */
export type IsWanted = (workspaceId: string, through: string) => string;

/**
 * Deletes a prefix of the ledger with its events, and raises the floors, in one transaction. Age counts from the stamp,
 * so an event that no relay has seen is never dropped, and one that was stamped late gets its full time. A workspace
 * with its own retention keeps its events, and one whose events are still wanted only has them marked as due. Returns
 * the number of positions deleted, which is 0 if nothing is due or another sweep has locked the floor.
 */
export async function expireEvents(
  db: Queryable,
  retentionSeconds: number,
  maxEvents: number,
  isWanted: IsWanted = () => 'false',
): Promise<number> {
  const { expired } = await queryOne<{ expired: number }>(
    db,
    `with floor as (
       select position from runfeed.ledger_floor for no key update skip locked
     ), cut as (
       select max(last_position) as position from (
         select last_position, stamped_at from runfeed.ledger
         where last_position > (select position from floor) and last_position <= (
           select min(last_position) + $2 from runfeed.ledger where last_position > (select position from floor))
       ) oldest
       where stamped_at < now() - make_interval(secs => $1)
     ), passes as (
       delete from runfeed.ledger
       where last_position > (select position from floor) and last_position <= (select position from cut)
       returning workspace_ids, last_seqs, events
     ), spans as (
       select unnest(workspace_ids) as workspace_id, unnest(last_seqs) as last_seq from passes
     ), floors as materialized (
       select own.id, own.floor_seq as old, due.seq as new, own.due_seq > own.floor_seq or ${isWanted('own.id', 'due.seq')} as waits
       from (select workspace_id, max(last_seq) as seq from spans group by workspace_id) due
       join runfeed.workspaces own on own.id = due.workspace_id and own.floor_seq < due.seq
       where not exists (
         select from runfeed.limits where workspace_id = own.id and event_retention_seconds is not null)
     ), raised as (
       update runfeed.workspaces w set due_seq = greatest(w.due_seq, floors.new),
         floor_seq = case when waits then w.floor_seq else greatest(w.floor_seq, floors.new) end
       from floors where w.id = floors.id
     ), deleted as (
       delete from runfeed.events where ctid = any (array(
         select e.ctid from floors f, lateral (
           select ctid from runfeed.events where workspace_id = f.id and seq > f.old and seq <= f.new offset 0
         ) e where not waits
       ))
     ), moved as (
       update runfeed.ledger_floor f set position = cut.position from cut where cut.position is not null
     )
     select coalesce(sum(events), 0)::bigint as expired from passes`,
    [retentionSeconds, maxEvents],
  );
  return expired;
}

/** Marks events of workspaces that have limits as due, and returns their number. `seconds` is the deployment's retention. */
export async function markDueEvents(db: Queryable, seconds: number, max: number): Promise<number> {
  const sql = 'select runfeed.mark_due_events(make_interval(secs => $1), $2) as events';
  return (await queryOne<{ events: number }>(db, sql, [seconds, max])).events;
}

export interface DueEvents {
  workspaceId: string;
  through: number;
  /** Whether more events are due after these. */
  hasMore: boolean;
}

/** Reads the oldest events of each log that are marked as due, at most `max` of each. */
export function readDueEvents(db: Queryable, max: number): Promise<DueEvents[]> {
  return db.query(
    `select id as "workspaceId", through, through < due_seq as "hasMore" from runfeed.workspaces, lateral (
       select least(min(seq) + $1 - 1, due_seq) as through from runfeed.events where workspace_id = id and seq > floor_seq offset 0
     ) piece
     where due_seq > floor_seq and deleted_at is null`,
    [max],
  );
}

/** Deletes a prefix of one workspace's log, raises its floor and has Redis's copy cut, in one transaction. */
export async function deleteDueEvents(db: Queryable, { workspaceId, through }: DueEvents): Promise<void> {
  await db.query(
    `with deleted as (
       delete from runfeed.events
       where workspace_id = $1 and seq > (select floor_seq from runfeed.workspaces where id = $1) and seq <= $2
     )
     update runfeed.workspaces set floor_seq = $2, ${cutSql('$2')} where id = $1 and floor_seq < $2`,
    [workspaceId, through],
  );
}

export async function readShortestRetention(db: Queryable): Promise<number | null> {
  const sql = 'select min(least(event_retention_seconds, run_retention_seconds)) as seconds from runfeed.limits';
  return (await queryOne<{ seconds: number | null }>(db, sql)).seconds;
}

/** Deletes finished runs that are due, and returns their number. `seconds` is the deployment's retention. */
export async function expireRuns(db: Queryable, seconds: number, maxRuns: number): Promise<number> {
  const due = await db.query<StoredRun>('select * from runfeed.due_runs(make_interval(secs => $1), $2)', [
    seconds,
    maxRuns,
  ]);
  if (due.length === 0) return 0;
  await copyIntoClaims(db, due);
  const { expired } = await queryOne<{ expired: number }>(
    db,
    `with deleted as (
       delete from runfeed.runs where ctid = any (array(
         select found.ctid from unnest($1::uuid[]) id, lateral (
           select ctid from runfeed.runs where run_id = id for update skip locked) found))
       returning 1
     ) select count(*) as expired from deleted`,
    [due.map(({ run_id }) => run_id)],
  );
  return expired;
}
