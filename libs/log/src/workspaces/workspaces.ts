// A workspace is one log. Its row outlives it, so that its id, and with it every cursor and Redis key, is never reused.
import { Column, Entity, PrimaryColumn } from 'typeorm';
import { Etag } from '#postgres';
import type { Edit } from '../write/edit.js';

@Entity('workspaces')
export class WorkspaceEntity {
  @PrimaryColumn('text') id!: string;
  @Column('timestamptz') created_at!: Date;
  @Column('timestamptz', { nullable: true }) deleted_at!: Date | null;
  @Etag('t.id, t.deleted_at is null') etag!: string;
}

/** Returns `undefined` if the id is taken. `current_epoch` keeps it from reading a `start_seq` from before a loss. */
export function createWorkspace(edit: Edit): Promise<object | undefined> {
  return edit.commit({
    sql: `insert into runfeed.workspaces (id, floor_seq) select $1, start_seq from runfeed.deployment
      where runfeed.current_epoch() is not null on conflict do nothing returning *`,
    values: [edit.workspaceId],
    steps: {
      opened: 'insert into runfeed.heads (workspace_id, head_seq) select id, floor_seq from changed returning 1',
    },
  });
}

/**
 * The steps of `audited` that close the workspace `$1` if the change returns a row. Without its head, nothing can be written
 * or read. They take the deployment's row, so they must be the last steps.
 */
export const CLOSE_WORKSPACE = {
  closed: 'delete from runfeed.heads where workspace_id = $1 and exists (select from changed) returning 1',
  marked: `update runfeed.workspaces set deleted_at = now(), version = runfeed.next_key_version()
    where id = $1 and exists (select from changed) returning 1`,
};

/** An array of the workspaces that were deleted after this version of the keys. The argument is SQL. */
export const deletedWorkspacesSql = (afterVersion: string): string =>
  `array(select id from runfeed.workspaces where version > ${afterVersion})`;
