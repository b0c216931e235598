import type { Queryable } from '#postgres';
import { auditDraft, type DroppedInput, type Principal } from '#protocol';
import { audited } from '../write/audited.js';
import { LIMITS_JSON } from '../write/limits.js';
import { claimsOf } from '../write/plan-write.js';

/** Selects the fields of each workspace's `Usage` that its log knows. */
export const LOG_USAGE = `
  select w.id as workspace_id, h.events_written, h.bytes_written, w.writes_dropped,
    runfeed.count_events(w.floor_seq, h.head_seq, w.gaps) as events_kept, ${LIMITS_JSON} as limits
  from runfeed.workspaces w
  join runfeed.heads h on h.workspace_id = w.id
  left join runfeed.limits l on l.workspace_id = w.id`;

/** Returns false, and counts nothing, for a repeated report or if there is no such workspace. */
export async function countDroppedWrites(
  db: Queryable,
  by: Principal,
  workspaceId: string,
  { count, idempotency_key }: DroppedInput,
): Promise<boolean> {
  const [claim] = claimsOf({ principal: by, workspaceId }, { idempotency_key });
  const claimed = await audited(db, auditDraft('writes.dropped', by, workspaceId, { data: { count } }), {
    sql: `insert into runfeed.idempotency_claims (workspace_id, claim, fingerprint, seq, envelope, created_at)
      select $1, $2, '', seq + 1, '{}', now() from head on conflict do nothing returning workspace_id`,
    values: [workspaceId, claim, count],
    steps: {
      counted: `update runfeed.workspaces set writes_dropped = least(writes_dropped + $3, ${Number.MAX_SAFE_INTEGER})
        where id = (select workspace_id from changed) returning 1`,
    },
  });
  return claimed !== undefined;
}
