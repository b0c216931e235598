import { Body, Controller, Delete, Get, Param, Put, Query } from '@nestjs/common';
import { Caller, countKeysSql, Workspace, KeyWatcher, Requires, type Scope } from '#access';
import { presentJob } from '#jobs';
import { HeadLocks, LOG_USAGE, setLimits, WorkspaceLimits } from '#log';
import { Database, type Queryable } from '#postgres';
import { fields, jobReply, limitsInput, limitsReply, usageReply, workspaceNotFound, workspaceQuery } from '#protocol';
import type { Job, Limits, Principal, Usage, WorkspaceQuery } from '#protocol';
import { Answers } from '#runtime';
import { deleteWorkspace, requestErasure } from './erasure.js';
import { LIVE_STREAM_COUNTS } from './stream-quota.js';

/** `_system` is not a tenant: it can be neither limited nor deleted. */
function tenant(id: string): string {
  if (!fields.workspaceId.safeParse(id).success) throw workspaceNotFound();
  return id;
}

function found<T>(value: T | undefined | false): T {
  if (!value) throw workspaceNotFound();
  return value;
}

async function readUsage(db: Queryable, workspaceId: string): Promise<Usage | undefined> {
  const [usage] = await db.query<Usage>(
    `select u.workspace_id, events_written, bytes_written, writes_dropped, events_kept,
       (select coalesce(sum(streams), 0) from ${LIVE_STREAM_COUNTS} where s.workspace_id = u.workspace_id) as open_streams,
       ${countKeysSql('u.workspace_id')} as keys, limits
     from (${LOG_USAGE}) u where u.workspace_id = $1`,
    [workspaceId],
  );
  return usage;
}

@Controller('v1')
@Requires('operator')
export class TenancyController {
  constructor(
    private readonly database: Database,
    private readonly headLocks: HeadLocks,
    private readonly limits: WorkspaceLimits,
    private readonly watcher: KeyWatcher,
  ) {}

  @Get('usage')
  @Requires('admin')
  @Answers(200, "Get a workspace's usage and limits", usageReply, 'The figures.')
  async usage(@Workspace() { workspaceId }: Scope): Promise<Usage> {
    return found(await readUsage(this.database.readerFor(workspaceId), workspaceId));
  }

  @Get('workspaces/:id/limits')
  @Answers(200, "Get a workspace's limits", limitsReply, 'null is no limit.')
  async getLimits(@Query({ schema: workspaceQuery }) _query: WorkspaceQuery, @Param('id') id: string): Promise<Limits> {
    return found(await readUsage(this.database.readerFor(tenant(id)), id)).limits;
  }

  @Put('workspaces/:id/limits')
  @Answers(200, "Replace a workspace's limits", limitsReply, 'The limits; one that was left out is lifted.')
  async setLimits(
    @Caller() by: Principal,
    @Query({ schema: workspaceQuery }) _query: WorkspaceQuery,
    @Param('id') id: string,
    @Body({ schema: limitsInput }) limits: Limits,
  ): Promise<Limits> {
    found(await setLimits(this.headLocks.for(id), by, tenant(id), limits));
    await this.limits.refresh();
    return limits;
  }

  @Delete('workspaces/:id')
  @Answers(202, 'Delete a workspace with all that it stored', jobReply, 'It is closed; this job purges it.')
  async deleteWorkspace(
    @Caller() by: Principal,
    @Query({ schema: workspaceQuery }) _query: WorkspaceQuery,
    @Param('id') id: string,
  ): Promise<Job> {
    const job = found(await deleteWorkspace(this.headLocks.for(id), by, tenant(id)));
    this.watcher.announce({ deletedWorkspaces: [id] });
    return presentJob(job);
  }

  @Delete('subjects/:subject')
  @Requires('admin')
  @Answers(202, "Erase a subject's events and runs", jobReply, 'The job that does it.')
  async eraseSubject(
    @Workspace() { by, workspaceId }: Scope,
    @Param('subject', { schema: fields.subject }) subject: string,
  ): Promise<Job> {
    return presentJob(found(await requestErasure(this.headLocks.for(workspaceId), workspaceId, subject, by)));
  }
}
