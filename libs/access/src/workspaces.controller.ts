import { Controller } from '@nestjs/common';
import { And, IsNull, MoreThan, Not } from 'typeorm';
import { createWorkspace, WorkspaceEntity } from '#log';
import { Database, repositoryOn } from '#postgres';
import { fields, Problem, SYSTEM_WORKSPACE, type WorkspaceList, type WorkspaceReply } from '#protocol';
import { readPage } from '#runtime';
import { Edits, Overtaken } from './resources/edits.js';
import { Serves, type Called, type Invocation } from './resources/serves.js';
import { Workspaces } from './resources/workspaces.js';

function present({ id, created_at, etag }: WorkspaceEntity): WorkspaceReply {
  return { id, created_at: created_at.toISOString(), etag };
}

@Controller()
export class WorkspacesController {
  constructor(
    private readonly database: Database,
    private readonly edits: Edits,
    private readonly workspaces: Workspaces,
  ) {}

  @Serves('workspaces', 'create')
  create(called: Called<'workspaces', 'create'>): Promise<WorkspaceReply> {
    return this.open(called, called.body.id, { mayExist: false });
  }

  @Serves('workspaces', 'ensure')
  ensure(called: Called<'workspaces', 'ensure'>): Promise<WorkspaceReply> {
    return this.open(called, called.params.id, { mayExist: true });
  }

  /** `_system` is not a tenant, so the list leaves it out. */
  @Serves('workspaces', 'list')
  async list({ query }: Called<'workspaces', 'list'>): Promise<WorkspaceList> {
    const read = (after = '', take: number): Promise<WorkspaceEntity[]> => {
      const where = { id: And(MoreThan(after), Not(SYSTEM_WORKSPACE)), deleted_at: IsNull() };
      return repositoryOn(this.database.for(SYSTEM_WORKSPACE), WorkspaceEntity).find({
        where,
        order: { id: 'ASC' },
        take,
      });
    };
    const { items, next_cursor } = await readPage(query, { place: fields.workspaceId, placeOf: ({ id }) => id, read });
    return { workspaces: items.map(present), next_cursor };
  }

  @Serves('workspaces', 'get')
  async get({ params }: Called<'workspaces', 'get'>): Promise<WorkspaceReply> {
    return present(await this.workspaces.get(params.id));
  }

  private async open(called: Invocation, id: string, { mayExist }: { mayExist: boolean }): Promise<WorkspaceReply> {
    await this.edits.make({ ...called, workspaceId: id, name: '' }, this.workspaces, async (edit, current) => {
      if (current && !mayExist) throw new Problem('already_exists', `The workspace "${id}" exists. Choose another id.`);
      if (current || (await createWorkspace(edit))) return;
      // A new workspace has no head to lock, so another request may have created it in the same moment.
      if (await this.workspaces.find(edit)) throw new Overtaken();
      throw new Problem('already_exists', `The workspace "${id}" was deleted, and its id is not used again.`);
    });
    return present(await this.workspaces.get(id));
  }
}
