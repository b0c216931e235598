import { createWorkspace as open, Edit } from '#log';
import { RUNFEED_ITSELF } from '#protocol';

/** An edit straight on a database, with no core and no version check. */
export const editOn = (db, type, workspaceId, name = '') =>
  new Edit(db, { by: RUNFEED_ITSELF, workspaceId, name }, type);

export const createWorkspace = (db, id) => open(editOn(db, 'workspace.created', id));
