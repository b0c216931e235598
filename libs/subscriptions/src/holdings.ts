import type { Holding } from '#access';
import { inScope } from '#log';
import { SYSTEM_WORKSPACE } from '#protocol';
import { PLACE, START_OVER } from './subscription-store.js';

function holdingOf(isOfKind: string): Holding {
  return {
    heldBy: (keyWorkspaceId, keyName) => `select workspace_id from runfeed.webhooks
      where ${inScope(`nullif(${keyWorkspaceId}, '${SYSTEM_WORKSPACE}')`)} and ${isOfKind}
        and (key_workspace_id, key_name) = (${keyWorkspaceId}, ${keyName})`,
    // It goes on from its place, also if that stood still because its key had stopped.
    handOver: `update runfeed.webhooks w set key_name = $4, cursor = ${PLACE}, ${START_OVER} from head
      where workspace_id = $1 and ${isOfKind} and (key_workspace_id, key_name) = ($2, $3) returning 1`,
  };
}

export const HELD_WEBHOOKS = holdingOf('name is null');
export const HELD_CONSUMERS = holdingOf('name is not null');
