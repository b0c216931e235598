import type { Holding } from '#access';
import { inScope, namesSubjectSql } from '#log';
import { SYSTEM_WORKSPACE } from '#protocol';
import { CURSOR, START_OVER, type SubscriptionKind } from './subscription-store.js';

function holdingOf(kind: SubscriptionKind): Holding {
  return {
    heldBy: (keyWorkspaceId, keyName) => `select workspace_id from runfeed.subscriptions
      where ${inScope(`nullif(${keyWorkspaceId}, '${SYSTEM_WORKSPACE}')`)} and kind = '${kind}'
        and (key_workspace_id, key_name) = (${keyWorkspaceId}, ${keyName})`,
    // It goes on from its cursor, also if that stood still because its key had stopped.
    handOver: `update runfeed.subscriptions w set key_name = $4, cursor = ${CURSOR}, ${START_OVER} from head
      where workspace_id = $1 and kind = '${kind}' and (key_workspace_id, key_name) = ($2, $3) returning 1`,
  };
}

export const WEBHOOKS_OF_KEY = holdingOf('webhook');
export const CONSUMERS_OF_KEY = holdingOf('consumer');

/** Selects as `name` those of the workspace `$1` that belong to a key among the subjects `$2`, or whose filter names one. */
const namingSql = (
  kind: SubscriptionKind,
): string => `select coalesce(name, id::text) as name from runfeed.subscriptions
  where workspace_id = $1 and kind = '${kind}'
    and ((key_workspace_id = $1 and key_name = any ($2)) or ${namesSubjectSql('filter', '$2')})`;

export const WEBHOOKS_NAMING = namingSql('webhook');
export const CONSUMERS_NAMING = namingSql('consumer');
