import { audited } from '#log';
import { queryOne, type Queryable } from '#postgres';
import { actorOf, auditDraft, LIMITS, newId, SYSTEM_WORKSPACE, type Export } from '#protocol';
import { IN_WINDOW, windowValues, type Named, type NameWindow } from '#saved-queries';

export type ExportRow = Omit<Export, 'cannot_run' | 'next_run_at' | 'created_at'> & {
  next_run_at: Date;
  created_at: Date;
};
type ExportDefinition = Omit<ExportRow, 'id' | 'workspace_id' | 'name' | 'created_by' | 'created_at'>;
export type Schedule = Pick<ExportRow, 'id' | 'workspace_id' | 'name' | 'cron' | 'timezone' | 'next_run_at'>;

/** A deleted workspace's exports stay in the table until it is purged, so they are filtered out here. */
const LIVE_EXPORTS = 'runfeed.exports where workspace_id in (select workspace_id from runfeed.logs)';

export function readExports(db: Queryable, window: NameWindow): Promise<ExportRow[]> {
  return db.query(`select * from runfeed.exports t where ${IN_WINDOW}`, windowValues(window));
}

export async function readExport(db: Queryable, id: string): Promise<ExportRow | undefined> {
  return (await db.query<ExportRow>(`select * from ${LIVE_EXPORTS} and id = $1`, [id]))[0];
}

/** Reads the exports that a key saved, or that run on its behalf. An operator's key may have saved them anywhere. */
export function readExportsOfKey(db: Queryable, workspaceId: string, name: string) {
  const needsKey =
    workspaceId === SYSTEM_WORKSPACE
      ? `created_by = $1::text || '/' || $2::text`
      : 'workspace_id = $1 and $2 in (created_by, key_name)';
  return db.query<Pick<ExportRow, 'workspace_id' | 'name' | 'key_name'>>(
    `select workspace_id, name, key_name from ${LIVE_EXPORTS} and ${needsKey}
     order by workspace_id, name limit ${LIMITS.pageItems}`,
    [workspaceId, name],
  );
}

/** Replaces any export of that name. Returns `undefined` if the workspace has no room for another. */
export function saveExport(db: Queryable, { by, workspaceId, name }: Named, definition: ExportDefinition) {
  const { query, version, params, key_name, cron, timezone, format, bom, destination, next_run_at } = definition;
  const columns = 'query, version, params, key_name, cron, timezone, format, destination, next_run_at, created_by, bom';
  const sql = `insert into runfeed.exports (id, workspace_id, name, ${columns})
    select $1, $2::text, $3::text, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14 from head
    where (select count(*) from runfeed.exports where workspace_id = $2 and name <> $3) < ${LIMITS.exportsPerWorkspace}
    on conflict (workspace_id, name) do update set (${columns}) = (${columns.replace(/\w+/g, 'excluded.$&')}) returning *`;
  const fields = [query, version, JSON.stringify(params), key_name, cron, timezone, format, destination, next_run_at];
  const audit = auditDraft('export.saved', by, workspaceId, { name, data: { query, key_name, cron, destination } });
  return audited<ExportRow>(db, audit, { sql, values: [newId(), workspaceId, name, ...fields, actorOf(by), bom] });
}

export function deleteExport(db: Queryable, { by, workspaceId, name }: Named) {
  const sql = 'delete from runfeed.exports using head where (workspace_id, name) = ($1, $2) returning id';
  return audited(db, auditDraft('export.deleted', by, workspaceId, { name }), { sql, values: [workspaceId, name] });
}

/** Reads the exports whose scheduled time has come, longest overdue first. */
export function readDueSchedules(db: Queryable, limit: number): Promise<Schedule[]> {
  const sql = `select id, workspace_id, name, cron, timezone, next_run_at from ${LIVE_EXPORTS}
    and next_run_at <= now() order by next_run_at limit $1`;
  return db.query(sql, [limit]);
}

/** The input of a `run_export` job. The job's id becomes the run's id. */
export interface ExportRunInput {
  export_id: string;
  /** The scheduled time, or the time of the request for a manual run. */
  at: string;
}

/** Enqueues a run of the export `e`. `$2` is the job's id and `$3` its time. It is false if too many are waiting. */
const ENQUEUE = `runfeed.enqueue_export_run(e.id, $2, $3, ${LIMITS.runsPerExport})`;

/** Returns the run's id, or `undefined` if too many are waiting. */
export async function requestExportRun(db: Queryable, { by, workspaceId, name }: Named): Promise<string | undefined> {
  const run_id = newId();
  const sql = `with e as materialized (select id from runfeed.exports, head where (workspace_id, name) = ($1, $4))
    select id from e where ${ENQUEUE}`;
  const event = auditDraft('export.run_requested', by, workspaceId, { name, data: { run_id } });
  return (await audited(db, event, { sql, values: [workspaceId, run_id, new Date().toISOString(), name] })) && run_id;
}

/** Moves the export on to its `next` tick and enqueues a run, unless another worker was first. */
export function takeTick(db: Queryable, due: Schedule, next: Date): Promise<{ taken: boolean; enqueued: boolean }> {
  return queryOne(
    db,
    `with e as (update runfeed.exports set next_run_at = $5 where id = $1 and next_run_at = $4 returning id)
     select exists (select from e) as taken, coalesce((select ${ENQUEUE} from e), false) as enqueued`,
    [due.id, newId(), due.next_run_at.toISOString(), due.next_run_at, next],
  );
}
