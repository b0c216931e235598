import type { Parameters } from './view-sql.js';

/** One row of `epoch`, `floor` and `head`, or none if there is no such workspace. `null` is all workspaces. */
export function boundsSql(workspaceId: string | null, parameters: Parameters): string {
  if (workspaceId === null) {
    return `select (select epoch from runfeed.installation), (select position from runfeed.ledger_floor) as floor,
      (select position from runfeed.ledger_head) as head`;
  }
  return `select (select epoch from runfeed.installation), w.floor_seq as floor, h.head_seq as head
    from runfeed.workspaces w join runfeed.heads h on h.workspace_id = w.id
    where w.id = ${parameters.bind(workspaceId, 'text')}`;
}

/**
 * The column `envelope`, or null from the row on that would start past the budget. The first row always fits, and
 * `octet_length` does not fetch a large value.
 */
export function envelopeWithin(maxBytes: string, orderBy: string): string {
  return `case when sum(octet_length(envelope)) over (order by ${orderBy}) - octet_length(envelope) < ${maxBytes}
    then envelope end as envelope`;
}
