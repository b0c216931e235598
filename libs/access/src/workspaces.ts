import { Body, Controller, Get, Injectable, Param, Post, Put, Query, Res } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { And, IsNull, MoreThan, Not } from 'typeorm';
import { createWorkspace, HeadLocks, WorkspaceEntity } from '#log';
import { Database } from '#postgres';
import {
  auditDraft,
  fields,
  listQuery,
  Problem,
  SYSTEM_WORKSPACE,
  workspaceInput,
  workspaceNotFound,
  workspaceQuery,
  workspaceReply,
  workspacesReply,
} from '#protocol';
import type { ListQuery, Principal, WorkspaceReply, WorkspaceInput, WorkspaceList, WorkspaceQuery } from '#protocol';
import { Answers, readPage } from '#runtime';
import { Caller } from './decorators.js';
import { Requires } from './guard.js';

function present({ id, created_at }: WorkspaceEntity): WorkspaceReply {
  return { id, created_at: created_at.toISOString() };
}

@Injectable()
export class Workspaces {
  constructor(private readonly database: Database) {}

  /** Throws `not_found`. Routes call it to tell an empty answer from a workspace that does not exist. */
  async get(id: string): Promise<WorkspaceReply> {
    const found =
      fields.workspaceRef.safeParse(id).success &&
      (await this.database.withEntities(id, (entities) =>
        entities.findOneBy(WorkspaceEntity, { id, deleted_at: IsNull() }),
      ));
    if (!found) throw workspaceNotFound();
    return present(found);
  }
}

@Controller('v1/workspaces')
@Requires('operator')
export class WorkspacesController {
  constructor(
    private readonly database: Database,
    private readonly headLocks: HeadLocks,
    private readonly workspaces: Workspaces,
  ) {}

  @Post()
  @Answers(201, 'Create a workspace', workspaceReply, 'The workspace.')
  async create(
    @Caller() by: Principal,
    @Query({ schema: workspaceQuery }) _query: WorkspaceQuery,
    @Body({ schema: workspaceInput }) { id }: WorkspaceInput,
  ): Promise<WorkspaceReply> {
    const created = await createWorkspace(this.headLocks.for(id), auditDraft('workspace.created', by, id));
    if (!created) throw new Problem('already_exists', `The workspace "${id}" exists, or once did. Choose another id.`);
    return present(created);
  }

  @Put(':id')
  @Answers(
    201,
    'Create a workspace, unless it exists',
    workspaceReply,
    'The workspace. If it existed, the status is 200.',
  )
  async ensure(
    @Caller() by: Principal,
    @Query({ schema: workspaceQuery }) _query: WorkspaceQuery,
    @Param('id', { schema: fields.workspaceId }) id: string,
    @Res({ passthrough: true }) reply: FastifyReply,
  ): Promise<WorkspaceReply> {
    const created = await createWorkspace(this.headLocks.for(id), auditDraft('workspace.created', by, id));
    if (created) return present(created);
    reply.code(200);
    return this.workspaces.get(id).catch((error: unknown) => {
      if (!(error instanceof Problem && error.code === 'not_found')) throw error;
      throw new Problem('already_exists', `The workspace "${id}" was deleted, and its id is not used again.`);
    });
  }

  /** `_system` is not a tenant, so the list leaves it out. */
  @Get()
  @Answers(200, 'List workspaces', workspacesReply, 'A page of workspaces, by id.')
  async list(@Query({ schema: listQuery }) query: ListQuery): Promise<WorkspaceList> {
    const read = (after = '', take: number): Promise<WorkspaceEntity[]> => {
      const where = { id: And(MoreThan(after), Not(SYSTEM_WORKSPACE)), deleted_at: IsNull() };
      return this.database.withEntities(SYSTEM_WORKSPACE, (all) =>
        all.find(WorkspaceEntity, { where, order: { id: 'ASC' }, take }),
      );
    };
    const { items, next_cursor } = await readPage(query, { place: fields.workspaceId, placeOf: ({ id }) => id, read });
    return { workspaces: items.map(present), next_cursor };
  }

  @Get(':id')
  @Answers(200, 'Get one workspace', workspaceReply, 'The workspace.')
  get(@Query({ schema: workspaceQuery }) _query: WorkspaceQuery, @Param('id') id: string): Promise<WorkspaceReply> {
    return this.workspaces.get(id);
  }
}
