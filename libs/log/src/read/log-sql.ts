// What other libs' statements may ask about a workspace's log, beyond the view `logs`. The arguments are SQL.

/** When the first event after a seq was committed, or null if the log holds none. */
export const firstCommitSql = (workspaceId: string, after: string): string =>
  `(select ts from runfeed.events where workspace_id = ${workspaceId} and seq > ${after} order by seq limit 1)`;

/** The workspace's own retention of runs in seconds, or null if it has none. */
export const runRetentionSql = (workspaceId: string): string =>
  `(select run_retention_seconds from runfeed.limits where workspace_id = ${workspaceId})`;
