import { audited } from '#log';
import { lease, type Queryable } from '#postgres';
import { auditDraft, LIMITS, type AlertChange, type Draft, type Principal } from '#protocol';
import { consoleLink } from './console-link.js';
import type { LateRuns } from './late-runs.js';
import { firesOnAbsence, thresholdOf, type Rule, type Span } from './rule.js';

export interface AlertRow {
  workspace_id: string;
  name: string;
  rule: Rule;
  firing: boolean;
  value: number | null;
  note: string | null;
  evaluated_at: Date | null;
  changed_at: Date | null;
  late: LateRuns[];
}

/** Who makes a change, and where the links in its events lead. */
export interface Author {
  by: Principal;
  publicUrl: string | undefined;
}

const SELECT = `select workspace_id, name, rule, firing, value, note, evaluated_at, changed_at, late
  from runfeed.alert_rules where workspace_id = $1`;

export function readAlerts(db: Queryable, workspaceId: string, after: string, limit: number): Promise<AlertRow[]> {
  return db.query(`${SELECT} and name > $2 order by name limit $3`, [workspaceId, after, limit]);
}

export async function readAlert(db: Queryable, workspaceId: string, name: string): Promise<AlertRow | undefined> {
  return (await db.query<AlertRow>(`${SELECT} and name = $2`, [workspaceId, name]))[0];
}

export function changeDraft(
  type: 'alert.fired' | 'alert.resolved',
  { by, publicUrl }: Author,
  { workspace_id, name, rule, value }: Pick<AlertRow, 'workspace_id' | 'name' | 'rule' | 'value'>,
  { window, reason, note }: Pick<AlertChange, 'reason' | 'note'> & { window?: Span },
): Draft {
  const { metric, window_seconds } = rule;
  const url = consoleLink(publicUrl, workspace_id, rule, window);
  const data: AlertChange = { metric, value, ...thresholdOf(rule), window_seconds, url, reason, note };
  return auditDraft(type, by, workspace_id, { name, data });
}

/** Does nothing if the name is taken, if there is no room, or if there is no such workspace. */
export function createAlert(db: Queryable, { by }: Author, workspaceId: string, name: string, rule: Rule) {
  return audited<AlertRow>(db, auditDraft('alert.saved', by, workspaceId, { name, data: rule }), {
    sql: `insert into runfeed.alert_rules (workspace_id, name, rule, seen_seq) select $1::text, $2, $3, seq from head
      where (select count(*) from runfeed.alert_rules where workspace_id = $1) < ${LIMITS.alertsPerWorkspace}
      on conflict do nothing returning *`,
    values: [workspaceId, name, rule],
  });
}

/** The events of a change are made from the row as it was read, so the change applies only to a row that is still so. */
const AS_READ = 'workspace_id = $1 and name = $2 and rule = $3 and firing = $4';
const asRead = ({ workspace_id, name, rule, firing }: AlertRow): unknown[] => [workspace_id, name, rule, firing];

const resolving = (author: Author, row: AlertRow, reason: AlertChange['reason']): Draft[] =>
  row.firing ? [changeDraft('alert.resolved', author, row, { reason })] : [];

/** Resolves it if it fires, and voids an evaluation that is under way. */
export function replaceAlert(db: Queryable, author: Author, row: AlertRow, rule: Rule) {
  // An alert that has been watching for the same runs need not wait another window.
  const watchedSince = `case when $6 and rule -> 'filter' = $5::jsonb -> 'filter' then watched_since else now() end`;
  return audited<AlertRow>(db, auditDraft('alert.saved', author.by, row.workspace_id, { name: row.name, data: rule }), {
    sql: `update runfeed.alert_rules set rule = $5::jsonb, watched_since = ${watchedSince}, firing = false, clear_since = null,
        changed_at = case when firing then now() else changed_at end, value = null, note = null, evaluated_at = null,
        ${lease.release()}, too_broad = false, late = '[]', seen_seq = head.seq
      from head where ${AS_READ} returning alert_rules.*`,
    values: [...asRead(row), rule, firesOnAbsence(row.rule)],
    precededBy: resolving(author, row, 'changed'),
  });
}

/** Resolves it if it fires. */
export function deleteAlert(db: Queryable, author: Author, row: AlertRow) {
  return audited(db, auditDraft('alert.deleted', author.by, row.workspace_id, { name: row.name }), {
    sql: `delete from runfeed.alert_rules using head where ${AS_READ} returning name`,
    values: asRead(row),
    precededBy: resolving(author, row, 'deleted'),
  });
}
