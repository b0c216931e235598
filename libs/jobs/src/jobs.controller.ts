import { Controller } from '@nestjs/common';
import { MoreThan } from 'typeorm';
import { Serves, Workspaces, type Called } from '#access';
import { HeadLocks } from '#log';
import { Database, repositoryOn } from '#postgres';
import { fields, Problem, type Job } from '#protocol';
import { readPage } from '#runtime';
import { JobEntity, retryJob } from './job-table.js';

export function presentJob({ id, kind, workspace_id, state, attempts, error, created_at }: JobEntity): Job {
  const run_id = kind === 'seal_run' ? id : undefined;
  return { id, kind, workspace_id, run_id, state, attempts, error, created_at: created_at.toISOString() };
}

@Controller()
export class JobsController {
  constructor(
    private readonly database: Database,
    private readonly headLocks: HeadLocks,
    private readonly workspaces: Workspaces,
  ) {}

  @Serves('jobs', 'list')
  async list({ workspaceId, query }: Called<'jobs', 'list'>) {
    const { state } = query;
    const read = (after: string | undefined, take: number): Promise<JobEntity[]> => {
      const where = { workspace_id: workspaceId, ...(state && { state }), ...(after && { id: MoreThan(after) }) };
      return repositoryOn(this.database.for(workspaceId), JobEntity).find({ where, order: { id: 'ASC' }, take });
    };
    const { items, next_cursor } = await readPage(query, { place: fields.uuid, placeOf: (job) => job.id, read });
    if (items.length === 0) await this.workspaces.get(workspaceId);
    return { jobs: items.map(presentJob), next_cursor };
  }

  @Serves('jobs', 'retry')
  async retry({ by, workspaceId, params: { id } }: Called<'jobs', 'retry'>): Promise<Job> {
    const job =
      fields.uuid.safeParse(id).success && (await retryJob(this.headLocks.for(workspaceId), by, workspaceId, id));
    if (!job) throw new Problem('not_found', 'This workspace has no such job. One that is done is not kept.');
    return presentJob(job);
  }
}
