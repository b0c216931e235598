import { actorSql, type Holding } from '#access';
import { inScope, namesSubjectSql } from '#log';
import { SYSTEM_WORKSPACE } from '#protocol';

export const EXPORTS_OF_KEY: Holding = {
  heldBy: (keyWorkspaceId, keyName) => `select workspace_id from runfeed.exports
    where ${inScope(`nullif(${keyWorkspaceId}, '${SYSTEM_WORKSPACE}')`)} and created_by = ${actorSql(keyWorkspaceId, keyName)}`,
  handOver: `update runfeed.exports set created_by = ${actorSql('$2', '$4')}
    where workspace_id = $1 and created_by = ${actorSql('$2', '$3')} returning 1`,
};

/** Selects the `name` of each export of the workspace `$1` that runs for one of the subjects `$2`, or whose filter names one. */
export const EXPORTS_NAMING = `select name from runfeed.exports
  where workspace_id = $1 and (key_name = any ($2) or ${namesSubjectSql(`runs -> 'filter'`, '$2')})`;
