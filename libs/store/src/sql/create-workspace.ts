import type { Draft } from '#protocol';
import type { WorkspaceEntity } from '../entities/workspace.entity.js';
import type { Queryable } from '../pool.js';
import { draftArguments } from './draft-literal.js';

/** `undefined` if the id is taken. */
export async function createWorkspace(db: Queryable, audit: Draft): Promise<WorkspaceEntity | undefined> {
  const sql = 'select * from runfeed.create_workspace($1, $2, $3)';
  const [created] = await db.query<WorkspaceEntity>(sql, [audit.workspace_id, ...draftArguments([[audit]])]);
  return created;
}
