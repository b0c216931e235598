import type { Filter, Principal } from '#protocol';
import type { Queryable } from '../../pool.js';
import { OWNER } from './owner-sql.js';

/** A workspace whose log has moved, with its webhooks, from one snapshot. */
export interface Scan {
  workspaceId: string;
  epoch: string;
  scanned: number;
  head: number;
  /** `known` is the seq up to which nothing more is to be found out for it. */
  webhooks: { id: string; owner: Principal; filter: Filter; known: number }[];
}

export interface Match {
  id: string;
  first: number;
  last: number;
}

/** Those that have waited longest. */
export function readDueScans(db: Queryable, limit: number): Promise<Scan[]> {
  return db.query(
    `select workspace_id as "workspaceId", (select epoch from runfeed.installation), scanned_seq as scanned, head_seq as head, (
       select coalesce(json_agg(found), '[]') from (
         select id, ${OWNER} as owner, filter, greatest(cursor, owed_seq) as known
         from runfeed.webhooks w where workspace_id = due.workspace_id offset 0
       ) found where owner is not null
     ) as webhooks
     from (
       select * from runfeed.webhook_scans join runfeed.heads using (workspace_id)
       where scanned_seq < head_seq order by scanned_at limit $1
     ) due`,
    [limit],
  );
}

/** Does nothing if another worker was first. A webhook that was idle skips to its first match. */
export async function saveScan(db: Queryable, scan: Scan, through: number, matches: Match[]): Promise<void> {
  await db.query(
    `with scan as (
       update runfeed.webhook_scans set scanned_seq = $3, scanned_at = now() where workspace_id = $1 and scanned_seq = $2
       returning 1
     )
     update runfeed.webhooks w set owed_seq = greatest(owed_seq, m.last),
       cursor = case when cursor >= owed_seq then greatest(cursor, m.first - 1) else cursor end
     from scan, json_to_recordset($4) m (id uuid, first bigint, last bigint) where w.id = m.id`,
    [scan.workspaceId, scan.scanned, through, JSON.stringify(matches)],
  );
}
