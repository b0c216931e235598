import { deleteSome, queryOne, type Queryable } from '#postgres';
import { LIMITS } from '#protocol';
import { expiresByRow } from '../history/partitions.js';
import { workspacesIn } from '../read/view-sql.js';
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
     ), spans as (
       delete from runfeed.ledger
       where last_position > (select position from floor) and last_position <= (select position from cut)
       returning workspace_id, first_seq, last_seq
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
     select coalesce(sum(last_seq - first_seq + 1), 0)::bigint as expired from spans`,
    [retentionSeconds, maxEvents],
  );
  return expired;
}

interface OwnRetention {
  workspaceId: string;
  eventSeconds: number | null;
  runSeconds: number | null;
}

/**
 * Reads the workspaces that have their own retention, or once had. The deployment's sweep skips their events, so even
 * after the setting is removed they may hold events that are no longer in the ledger.
 */
export function readOwnRetentions(db: Queryable): Promise<OwnRetention[]> {
  return db.query(`select workspace_id as "workspaceId", event_retention_seconds as "eventSeconds",
    run_retention_seconds as "runSeconds" from runfeed.limits`);
}

/**
 * Marks more of one workspace's log as due, and returns how many events that is. It stops before any event that is
 * unstamped, or was stamped within the retention period.
 */
export async function markDue(db: Queryable, workspaceId: string, seconds: number, max: number): Promise<number> {
  const [marked] = await db.query<{ events: number }>(
    `with old as (
       select greatest(floor_seq, due_seq) as seq from runfeed.workspaces where id = $1
     ), cut as (
       select count(*) as events, least(
         max(seq),
         (select min(first_seq) - 1 from runfeed.unstamped where workspace_id = $1),
         (select min(first_seq) - 1 from (select * from runfeed.ledger order by last_position desc limit 20000) l
          where workspace_id = $1 and stamped_at >= now() - make_interval(secs => $2))
       ) as seq
       from runfeed.events
       where workspace_id = $1 and seq > (select seq from old) and ts < now() - make_interval(secs => $2)
         and seq < (select min(seq) + $3 from runfeed.events where workspace_id = $1 and seq > (select seq from old))
       having count(*) > 0
     )
     update runfeed.workspaces set due_seq = cut.seq from cut where id = $1 and greatest(floor_seq, due_seq) < cut.seq
     returning events`,
    [workspaceId, seconds, max],
  );
  return marked?.events ?? 0;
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
  const sql =
    'select min(least(event_retention_seconds, run_retention_seconds)) as seconds from runfeed.limits';
  return (await queryOne<{ seconds: number | null }>(db, sql)).seconds;
}

/**
 * Deletes by row the runs that are due and cannot wait for their partition. Age counts from the last write, since a writer
 * may backdate `started_at`. With no `workspaceId` it sweeps all workspaces that have no retention of their own.
 */
export async function expireRuns(
  db: Queryable,
  seconds: number,
  maxRuns: number,
  workspaceId?: string,
): Promise<number> {
  const isOwn = workspaceId !== undefined;
  const inScope = (column: string): string =>
    isOwn
      ? `${column} = $3`
      : `${column} not in (select workspace_id from runfeed.limits where run_retention_seconds is not null)`;
  const cutoff = 'now() - make_interval(secs => $1)';
  const isDue = `status <> 'running' and updated_at < ${cutoff}`;
  const workspaces = isOwn ? 'select $3::text as workspace' : workspacesIn('kept_runs', `status <> 'running'`);
  const kept = `select run_id from (${workspaces}) w, lateral (
      select run_id from runfeed.kept_runs where workspace_id = workspace and ${isDue} order by updated_at limit $2
    ) due where ${inScope('workspace')} limit $2`;
  // Run ids begin with the time at which they were made, so the primary key finds the old ones in the other tables.
  const others = `select run_id from ${isOwn || expiresByRow(seconds) ? '' : 'only'} runfeed.runs
    where (home is null or home > 0) and ${inScope('workspace_id')} and ${isDue}
      and run_id < rpad(lpad(to_hex(greatest(extract(epoch from ${cutoff}) * 1000, 0)::bigint), 12, '0'), 32, 'f')::uuid
    ${isOwn ? '' : 'order by run_id'} limit $2`;
  const values = isOwn ? [seconds, maxRuns, workspaceId] : [seconds, maxRuns];
  const { inKept, elsewhere } = await queryOne<Record<'inKept' | 'elsewhere', string[]>>(
    db,
    `select array(${kept}) as "inKept", array(${others}) as elsewhere`,
    values,
  );
  return (await deleteRuns(db, 'home = 0', inKept)) + (await deleteRuns(db, '(home is null or home > 0)', elsewhere));
}

/** An idempotency record relies on history for its run's envelope, so one that outlives its run is given a copy. */
async function deleteRuns(db: Queryable, tables: string, runIds: string[]): Promise<number> {
  if (runIds.length === 0) return 0;
  const { expired } = await queryOne<{ expired: number }>(
    db,
    `with deleted as (
       delete from runfeed.runs where ${tables} and run_id = any (array(
         select run_id from runfeed.runs where ${tables} and run_id = any ($1) for update skip locked))
       returning workspace_id, seq, updated_at, envelope
     ), copied as (
       update runfeed.idempotency_claims c set envelope = d.envelope from deleted d
       where c.created_at = any (array(select distinct updated_at from deleted)) and c.envelope = ''
         and (c.workspace_id, c.seq) = (d.workspace_id, d.seq)
     )
     select count(*) as expired from deleted`,
    [runIds],
  );
  return expired;
}

export function expireClaims(db: Queryable, maxClaims: number): Promise<number> {
  const due = 'created_at < now() - make_interval(secs => $1) order by created_at limit $2 for update skip locked';
  return deleteSome(db, 'idempotency_claims', due, [LIMITS.idempotencySeconds, maxClaims]);
}
