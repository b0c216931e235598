import type { Holding } from '#access';
import { inScope } from '#log';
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
