// What other libs' statements may ask about a workspace's log, beyond the view `logs`. The arguments are SQL.
import { IS_SUBJECTS_RUN } from '../runs/run-sql.js';

/** When the first event after a seq was committed, or null if the log holds none. */
export const firstCommitSql = (workspaceId: string, after: string): string =>
  `(select ts from runfeed.events where workspace_id = ${workspaceId} and seq > ${after} order by seq limit 1)`;

/** The workspace's own retention of runs in seconds, or null if it has none. */
export const runRetentionSql = (workspaceId: string): string =>
  `(select run_retention_seconds from runfeed.limits where workspace_id = ${workspaceId})`;

/** Whether an erasure deletes this run. The statement has the parameters that `NAMES_SUBJECT` describes. */
export const isErasedRunSql = (runId: string): string =>
  `exists (select from runfeed.find_run(${runId}) where ${IS_SUBJECTS_RUN})`;
