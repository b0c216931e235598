// A cursor is a row of the table `webhooks`, which keeps its released name. A consumer is one that has a `name`.
//
// A cursor has no event between its `owed_seq` and its workspace's `scanned_seq`, so it has pending events only while
// `cursor < owed_seq`. Whoever reads its events may move it only while its `turn` is the one that they read.
import { audited, Parameters, readBoundsOf } from '#log';
import type { Queryable } from '#postgres';
import { auditDraft, hasRole, hasScope, refuseToken, resolveStart } from '#protocol';
import type { AuditType, Filter, Principal } from '#protocol';

/** The key of the cursor `w` as a `Principal`, or null if it is revoked or expired, or may no longer read. */
export const OWNER = `(
  select json_build_object('workspaceId', k.workspace_id, 'name', k.name, 'role', k.role, 'readOnly', k.read_only)
  from runfeed.keys k where (k.workspace_id, k.name) = (w.key_workspace_id, w.key_name)
    and k.revoked_at is null and coalesce(k.expires_at > now(), true) and coalesce('read' = any (k.scopes), true)
)`;

/** The workspace is checked too, because an operator's key outlives the workspace that its cursor followed. */
export const IS_ALIVE = `(${OWNER} is not null and exists (select from runfeed.heads where workspace_id = w.workspace_id))`;

/** hold-cursor.sql says why some active cursors are stored as paused. */
export const IS_ACTIVE = `(state = 'active' or held)`;

/** Where the cursor `w` stands. One with nothing pending keeps up with the scan, at no cost in writes. */
export const PLACE = `case when cursor >= owed_seq and ${IS_ALIVE}
  then greatest(cursor, (select scanned_seq from runfeed.webhook_scans where workspace_id = w.workspace_id)) else cursor end`;

export const LOG_FLOOR = '(select floor_seq from runfeed.workspaces where id = w.workspace_id)';

/** The cursor `w` can go on from here or later. It is below the log's floor while owed-events.ts has copies for it. */
const FLOOR = `case when ${PLACE} < kept_through then least(kept_from, ${LOG_FLOOR}) else ${LOG_FLOOR} end`;

/** When the first event after a seq was committed, in the log or among the copies of the cursor `w`. */
export const firstCommitAfter = (seq: string): string => `least(
  (select ts from runfeed.owed_events where cursor_id = w.id and seq > ${seq} order by seq limit 1),
  (select ts from runfeed.events where workspace_id = w.workspace_id and seq > ${seq} order by seq limit 1))`;

/** What the API shows of any cursor `w`, which is joined with its head. */
export const SHOWN = `w.id, w.workspace_id, case when key_workspace_id = '_system' then '_system/' else '' end || key_name as key_name,
  filter, max_attempts, ${PLACE} as cursor, head_seq, failures, failing_since, case when failures > 0 then last_error end as last_error,
  case when ${IS_ACTIVE} and failures > 0 and lease is null and ${IS_ALIVE} then due_at end as next_attempt_at,
  (select count(*) from runfeed.dead_letters where cursor_id = w.id) as dead_letters, created_at,
  runfeed.count_events(${PLACE}, head_seq, (select gaps from runfeed.workspaces where id = w.workspace_id)) as lag,
  case when cursor < owed_seq then stalled_since end as stalled_since, ${FLOOR} as floor, kept_through`;

/** A webhook or a consumer as `SHOWN` gives it. */
export type ShownRow<Reply> = Omit<Reply, keyof Times> & Times & { id: string; floor: number; kept_through: number };

export interface Times {
  failing_since: Date | null;
  stalled_since: Date | null;
  next_attempt_at: Date | null;
  created_at: Date;
}

export const timesOf = ({ failing_since, stalled_since, next_attempt_at, created_at }: Times) => ({
  stalled_since: stalled_since?.toISOString() ?? null,
  failing_since: failing_since?.toISOString() ?? null,
  next_attempt_at: next_attempt_at?.toISOString() ?? null,
  created_at: created_at.toISOString(),
});

/** A condition on `w`. An admin that may manage has all the cursors of its workspace, and any other key its own. */
export function belongsTo(by: Principal, parameters: Parameters): string {
  refuseToken(by);
  if (hasRole(by, 'admin') && hasScope(by, 'manage')) return 'true';
  return `(key_workspace_id, key_name) = (${parameters.bind(by.workspaceId, 'text')}, ${parameters.bind(by.name, 'text')})`;
}

/** A cursor as whoever reads its events needs it. */
export interface StoredSubscription {
  id: string;
  turn: number;
  workspace_id: string;
  epoch: string;
  owner: Principal | null;
  filter: Filter;
  cursor: number;
  owed_seq: number;
  max_attempts: number | null;
  failures: number;
  /** Whether the next event has failed by itself, and has used up its attempts. */
  is_spent: boolean;
  /** The last event of a batch that failed. */
  suspect_seq: number;
  has_resends: boolean;
}

export const HAS_RESENDS = 'exists (select from runfeed.dead_letters where cursor_id = w.id and resend offset 0)';

export const STORED = `id, turn, workspace_id, runfeed.current_epoch() as epoch, ${OWNER} as owner, filter,
  ${PLACE} as cursor, owed_seq, max_attempts, failures, suspect_seq, ${HAS_RESENDS} as has_resends,
  coalesce(failed_seq = cursor + 1 and failures >= max_attempts, false) as is_spent`;

/** How an attempt at some events of the log ended. */
export interface Advance {
  /** All up to here is done. */
  cursor: number;
  /** Whether any event succeeded. */
  succeeded: boolean;
  /** The seqs of the first and the last event that failed together. */
  failure?: { first: number; last: number; error: string | null };
}

const NO_FAILURES = 'failures = 0, failing_since = null, failed_seq = null';

/** The assignments that store an attempt's outcome. */
export function advanceSql({ cursor, succeeded, failure }: Advance, parameters: Parameters): string {
  const moved = `cursor = greatest(cursor, ${parameters.bind(cursor, 'bigint')})`;
  if (!failure) return succeeded ? `${moved}, ${NO_FAILURES}` : moved;
  const { first, last, error } = failure;
  const counted = succeeded
    ? 'failures = 1, failing_since = now()'
    : 'failures = failures + 1, failing_since = coalesce(failing_since, now())';
  return `${moved}, ${counted}, last_error = ${parameters.bind(error, 'text')},
    failed_seq = ${parameters.bind(first === last ? first : null, 'bigint')},
    suspect_seq = greatest(suspect_seq, ${parameters.bind(last, 'bigint')})`;
}

export const TRY_NOW = `due_at = now(), ${NO_FAILURES}`;

/** Ends the round or the lease that is under way, and has all from the cursor to the change's own event looked at anew. */
export const START_OVER = `owed_seq = head.seq + 1, turn = turn + 1, lease = null, suspect_seq = 0,
  started_over_at = now(), stalled_since = null, ${TRY_NOW}`;

export interface SubscriptionChange {
  by: Principal;
  workspaceId: string;
  id: string;
  /** A consumer's audit events give its name, and a webhook's its id. */
  name?: string;
  /** The cursor's key, if it is to see the event although it is only a member. */
  tells?: Principal | null;
}

export const auditOf = (
  type: AuditType,
  { by, workspaceId, id, name = id, tells }: SubscriptionChange,
  data?: object,
) => auditDraft(type, by, workspaceId, { name, data, visible_to: tells?.role === 'member' ? [tells.name] : [] });

interface Update {
  set: string;
  /** An SQL condition. If it is false, nothing changes and no event is written. */
  when?: string;
  /** The statement's parameters, from `$2` on. */
  values?: unknown[];
  data?: object;
}

export async function updateSubscription(
  db: Queryable,
  type: AuditType,
  change: SubscriptionChange,
  given: Update,
): Promise<void> {
  const { set, when = 'true', values = [], data } = given;
  const sql = `update runfeed.webhooks w set ${set} from head where id = $1 and ${when} returning id`;
  await audited(db, auditOf(type, change, data), { sql, values: [change.id, ...values] });
}

export function rewindSubscription(
  db: Queryable,
  type: AuditType,
  change: SubscriptionChange,
  after: number,
): Promise<void> {
  const set = `cursor = $2, ${START_OVER}`;
  return updateSubscription(db, type, change, { set, values: [after], data: { after_seq: after } });
}

export async function deleteSubscription(db: Queryable, type: AuditType, change: SubscriptionChange): Promise<void> {
  const sql = 'delete from runfeed.webhooks using head where id = $1 returning id';
  await audited(db, auditOf(type, change), { sql, values: [change.id] });
}

/** A workspace's first cursor needs this. The cursor commits with an event, so a scan that reads a later head reads it too. */
export async function startScanning(db: Queryable, workspaceId: string): Promise<void> {
  await db.query('insert into runfeed.webhook_scans (workspace_id) values ($1) on conflict do nothing', [workspaceId]);
}

/** Checks an `after_seq`, in which 0 stands for the oldest event that is kept. A cursor that exists may have copies. */
export async function cursorAt(
  db: Queryable,
  workspaceId: string,
  afterSeq: number,
  own?: Pick<ShownRow<object>, 'floor' | 'kept_through'>,
): Promise<number> {
  const log = await readBoundsOf(db, workspaceId);
  const floor = own && afterSeq < own.kept_through ? Math.min(own.floor, log.floor) : log.floor;
  return resolveStart(afterSeq === 0 ? 'oldest' : afterSeq, { ...log, floor });
}
