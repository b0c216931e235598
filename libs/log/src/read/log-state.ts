// What a check of a key reads of the log, in the same snapshot as the key.
import type { Gap } from '#protocol';
import { inScope } from './view-sql.js';

/** The number of the latest change to keys or limits, as SQL. */
export const KEY_VERSION = '(select key_version from runfeed.deployment)';

export interface LogState {
  /** The floor or the head is null if there is no such workspace. */
  floor: number | null;
  head: number | null;
  gaps: Gap[];
  epoch: string;
  key_version: number;
  ledger_head: number;
  has_active_runs: boolean;
}

/** The columns of `LogState` for the workspace in the column `scope`, or for the feed of all workspaces if that is null. */
export function logStateSql(scope: string): string {
  return `case when ${scope} is null then (select position from runfeed.ledger_floor)
      else (select floor_seq from runfeed.workspaces where id = ${scope}) end as floor,
    case when ${scope} is null then (select position from runfeed.ledger_head)
      else (select head_seq from runfeed.heads where workspace_id = ${scope}) end as head,
    case when ${scope} is null then (select gaps from runfeed.ledger_floor)
      else (select gaps from runfeed.workspaces where id = ${scope}) end as gaps,
    (select runfeed.current_epoch()) as epoch, ${KEY_VERSION} as key_version,
    (select position from runfeed.ledger_head) as ledger_head,
    (select true from runfeed.runs where status = 'running' and ${inScope(scope)} order by workspace_id limit 1) is not null
      as has_active_runs`;
}
