import { Body, Controller, Delete, Get, Param, Put, Query } from '@nestjs/common';
import { Caller, Workspace, KeyWatcher, Requires, type Scope } from '#access';
import { presentJob } from '#jobs';
import { audited, HeadLocks, LIMITS_JSON, WorkspaceLimits } from '#log';
import { Database, type Queryable } from '#postgres';
import {
  auditDraft,
  fields,
  jobReply,
  limitsInput,
  limitsReply,
  NO_LIMITS,
  usageReply,
  workspaceNotFound,
  workspaceQuery,
} from '#protocol';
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
    `select w.id as workspace_id, h.events_written, h.bytes_written, w.writes_dropped,
       runfeed.count_events(w.floor_seq, h.head_seq, w.gaps) as events_kept,
       (select coalesce(sum(streams), 0) from ${LIVE_STREAM_COUNTS} where s.workspace_id = w.id) as open_streams,
       (select count(*) from runfeed.keys where workspace_id = w.id and revoked_at is null and kind = 'key') as keys,
       ${LIMITS_JSON} as limits
     from runfeed.workspaces w
     join runfeed.heads h on h.workspace_id = w.id
     left join runfeed.limits l on l.workspace_id = w.id
     where w.id = $1`,
    [workspaceId],
  );
  return usage;
}

/** Also resets the workspace's write credit. Returns `undefined` if there is no such workspace. */
export function setLimits(db: Queryable, by: Principal, workspaceId: string, limits: Limits) {
  const columns = Object.keys(NO_LIMITS).join();
  return audited(db, auditDraft('workspace.limits_set', by, workspaceId, { data: limits }), {
    sql: `insert into runfeed.limits (workspace_id, ${columns}, version)
      select $1, ${columns}, runfeed.next_key_version() from head, json_populate_record(null::runfeed.limits, $2)
      on conflict (workspace_id) do update set (${columns}) = (${columns.replace(/\w+/g, 'excluded.$&')}),
        version = excluded.version, paid_until = default
      returning 1`,
    values: [workspaceId, JSON.stringify(limits)],
  });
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
