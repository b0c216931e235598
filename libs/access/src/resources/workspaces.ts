import { Injectable } from '@nestjs/common';
import { WorkspaceEntity, type Target } from '#log';
import { Database, repositoryOn, sqlOfEntity } from '#postgres';
import { fields, workspaceNotFound } from '#protocol';
import type { Store } from './edits.js';

@Injectable()
export class Workspaces implements Store<WorkspaceEntity> {
  readonly holdsWorkspaces = true;

  constructor(private readonly database: Database) {}

  get currentEtag(): string {
    return `${sqlOfEntity(WorkspaceEntity).currentEtag} and deleted_at is null`;
  }

  async find({ workspaceId: id }: Pick<Target, 'workspaceId'>): Promise<WorkspaceEntity | undefined> {
    if (!fields.workspaceRef.safeParse(id).success) return undefined;
    const found = await repositoryOn(this.database.for(id), WorkspaceEntity).findOneBy({ id });
    return found && !found.deleted_at ? found : undefined;
  }

  /** Throws `not_found`. Routes call it to tell an empty answer from a workspace that does not exist. */
  async get(workspaceId: string): Promise<WorkspaceEntity> {
    const found = await this.find({ workspaceId });
    if (!found) throw workspaceNotFound();
    return found;
  }
}
