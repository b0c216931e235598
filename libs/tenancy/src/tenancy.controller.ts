import { Controller } from '@nestjs/common';
import { checkPreconditions, countKeysSql, Edits, KeyWatcher, NOT_STORED, Serves, Workspaces } from '#access';
import type { Called, Store } from '#access';
import { presentJob } from '#jobs';
import { HeadLocks, LimitsEntity, LOG_USAGE, setLimits, WorkspaceLimits, type Target } from '#log';
import { Database, repositoryOn, sqlOfEntity, type Queryable } from '#postgres';
import { fields, NO_LIMITS, workspaceNotFound, type Job, type Limits, type Usage } from '#protocol';
import { deleteWorkspace } from './erasure.js';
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

type TaggedLimits = Limits & { etag: string };

@Controller()
export class TenancyController implements Store<TaggedLimits> {
  readonly currentEtag = sqlOfEntity(LimitsEntity).currentEtag;

  constructor(
    private readonly database: Database,
    private readonly headLocks: HeadLocks,
    private readonly workspaces: Workspaces,
    private readonly edits: Edits,
    private readonly limits: WorkspaceLimits,
    private readonly watcher: KeyWatcher,
  ) {}

  @Serves('workspaces', 'usage')
  async usage({ workspaceId }: Called<'workspaces', 'usage'>): Promise<Usage> {
    return found(await readUsage(this.database.readerFor(workspaceId), workspaceId));
  }

  @Serves('limits', 'get')
  async getLimits({ params }: Called<'limits', 'get'>): Promise<TaggedLimits> {
    const { id } = await this.workspaces.get(tenant(params.id));
    return this.find({ workspaceId: id });
  }

  @Serves('limits', 'save')
  async setLimits(called: Called<'limits', 'save'>): Promise<TaggedLimits> {
    const ofWorkspace = { ...called, workspaceId: tenant(called.params.id), name: '' };
    await this.edits.make(ofWorkspace, this, (edit) => setLimits(edit, called.body));
    await this.limits.refresh();
    return this.find(ofWorkspace);
  }

  /** A workspace has no settings, so its ETag cannot change between this check and the commit. */
  @Serves('workspaces', 'delete')
  async deleteWorkspace({ by, params, request }: Called<'workspaces', 'delete'>): Promise<Job> {
    const workspaceId = tenant(params.id);
    checkPreconditions(request.headers, (await this.workspaces.find({ workspaceId }))?.etag);
    const job = found(await deleteWorkspace(this.headLocks.for(workspaceId), by, workspaceId));
    this.watcher.announce({ deletedWorkspaces: [workspaceId] });
    return presentJob(job);
  }

  async find({ workspaceId: workspace_id }: Pick<Target, 'workspaceId'>): Promise<TaggedLimits> {
    const stored = await repositoryOn(this.database.for(workspace_id), LimitsEntity).findOneBy({ workspace_id });
    const limits = Object.keys(NO_LIMITS).map((name) => [name, stored?.[name as keyof Limits] ?? null]);
    return { ...(Object.fromEntries(limits) as Limits), etag: stored?.etag ?? NOT_STORED };
  }
}
