import { actorSql, type Holding } from '#access';
import { inScope } from '#log';
import { SYSTEM_WORKSPACE } from '#protocol';

export const EXPORTS_OF_KEY: Holding = {
  heldBy: (keyWorkspaceId, keyName) => `select workspace_id from runfeed.exports
    where ${inScope(`nullif(${keyWorkspaceId}, '${SYSTEM_WORKSPACE}')`)} and created_by = ${actorSql(keyWorkspaceId, keyName)}`,
  handOver: `update runfeed.exports set created_by = ${actorSql('$2', '$4')}
    where workspace_id = $1 and created_by = ${actorSql('$2', '$3')} returning 1`,
};
