import { Controller } from '@nestjs/common';
import { Edits, NOT_STORED, Serves, Workspaces, type Called, type Store } from '#access';
import type { Target } from '#log';
import { Database, repositoryOn, sqlOfEntity } from '#postgres';
import { DestinationsEntity } from './destinations.js';

/** The class's name gives these routes their tag and `operationId` in `/openapi.json`, which they share with exports. */
@Controller()
export class ExportsController implements Store<DestinationsEntity> {
  readonly currentEtag = sqlOfEntity(DestinationsEntity).currentEtag;

  constructor(
    private readonly database: Database,
    private readonly workspaces: Workspaces,
    private readonly edits: Edits,
  ) {}

  @Serves('destinations', 'get')
  async destinations(called: Called<'destinations', 'get'>) {
    await this.workspaces.get(called.workspaceId);
    return this.show(called);
  }

  @Serves('destinations', 'save')
  async allow(called: Called<'destinations', 'save'>) {
    const row = { workspace_id: called.workspaceId, folders: called.body.destinations };
    await this.edits.make(called, this, (edit) =>
      edit.repository(DestinationsEntity, { data: called.body }).upsert(row, ['workspace_id']),
    );
    return this.show(called);
  }

  async find({ workspaceId: workspace_id }: Target): Promise<DestinationsEntity> {
    const stored = await repositoryOn(this.database.for(workspace_id), DestinationsEntity).findOneBy({ workspace_id });
    return stored ?? { workspace_id, folders: [], etag: NOT_STORED };
  }

  private async show(target: Target): Promise<{ destinations: string[]; etag: string }> {
    const { folders, etag } = await this.find(target);
    return { destinations: folders, etag };
  }
}
