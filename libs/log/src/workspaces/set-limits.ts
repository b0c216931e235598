import type { Queryable } from '#postgres';
import { auditDraft, NO_LIMITS, type Limits, type Principal } from '#protocol';
import { audited } from '../write/audited.js';

/** Also resets the workspace's write credit. Returns `undefined` if there is no such workspace. */
export function setLimits(db: Queryable, by: Principal, workspaceId: string, limits: Limits) {
  const columns = Object.keys(NO_LIMITS).join();
  return audited(db, auditDraft('workspace.limits_set', by, workspaceId, { data: limits }), {
    sql: `insert into runfeed.limits (workspace_id, ${columns}, version)
      select $1, ${columns}, runfeed.next_key_version() from head, json_populate_record(null::runfeed.limits, $2)
      on conflict (workspace_id) do update set (${columns}) = (${columns.replace(/\w+/g, 'excluded.$&')}),
        version = excluded.version, paid_until = default
      returning 1`,
    values: [workspaceId, JSON.stringify(limits)],
  });
}
