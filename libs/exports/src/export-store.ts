import { Column, Entity } from 'typeorm';
import type { Edit } from '#log';
import { Etag, NamedEntity, queryOne, type Queryable } from '#postgres';
import { LIMITS, newId, SYSTEM_WORKSPACE, type Export } from '#protocol';

@Entity('exports')
export class ExportEntity extends NamedEntity {
  @Column('uuid') id!: string;
  @Column('text', { nullable: true }) query!: string | null;
  @Column('jsonb', { nullable: true }) runs!: Export['runs'];
  @Column('int', { nullable: true }) version!: number | null;
  @Column('json') params!: Export['params'];
  @Column('text', { nullable: true }) key_name!: string | null;
  @Column('text') cron!: string;
  @Column('text') timezone!: string;
  @Column('text') format!: Export['format'];
  @Column('boolean') bom!: boolean;
  @Column('text') destination!: string;
  @Column('text') created_by!: string;
  @Column('timestamptz') next_run_at!: Date;
  @Column('timestamptz') created_at!: Date;
  @Etag(
    't.id, t.query, t.runs, t.version, t.params, t.key_name, t.cron, t.timezone, t.format, t.bom, t.destination, t.created_by',
  )
  etag!: string;
}

export type ExportRow = Omit<ExportEntity, 'etag'>;
export type Schedule = Pick<ExportRow, 'id' | 'workspace_id' | 'name' | 'cron' | 'timezone' | 'next_run_at'>;

/** A deleted workspace's exports stay in the table until it is purged, so they are filtered out here. */
const LIVE_EXPORTS = 'runfeed.exports where workspace_id in (select workspace_id from runfeed.logs)';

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

/** One try at such a job. */
export interface Attempt {
  runId: string;
  number: number;
  spec: ExportRow;
  at: Date;
  /** Aborts if another worker has taken the run over. */
  lease: AbortSignal;
}

/** Enqueues a run of the export `e`. `$2` is the job's id and `$3` its time. It is false if too many are waiting. */
const ENQUEUE = `runfeed.enqueue_export_run(e.id, $2, $3, ${LIMITS.runsPerExport})`;

/** Says whether it was enqueued, which it is not if too many are waiting. */
export async function requestExportRun(edit: Edit, run_id: string): Promise<boolean> {
  const sql = `with e as materialized (select id from runfeed.exports, head where (workspace_id, name) = ($1, $4))
    select id from e where ${ENQUEUE}`;
  const values = [edit.workspaceId, run_id, new Date().toISOString(), edit.name];
  return (await edit.commit({ sql, values, data: { run_id } })) !== undefined;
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
