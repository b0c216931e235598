import { Injectable } from '@nestjs/common';
import { auditDraft, RUNFEED_ITSELF, SYSTEM_WORKSPACE, type Draft } from '#protocol';
import { Database, eraseSubject, purgeWorkspace, type ErasureInput, type JobEntity, type PurgeInput } from '#store';
import { StreamCutter } from './stream-cutter.js';

/** PostgreSQL first, so that Redis cannot be filled from it again; then Redis. The event makes gateways forget theirs. */
@Injectable()
export class Erasure {
  constructor(
    private readonly database: Database,
    private readonly cutter: StreamCutter,
  ) {}

  async eraseSubject(job: JobEntity): Promise<Draft> {
    const input = job.input as ErasureInput;
    await eraseSubject(this.database.main, job.workspace_id, input);
    await this.cutter.cut(job.workspace_id, input.through);
    const about = { name: input.subject, data: { through_seq: input.through } };
    return auditDraft('subject.erased', input.by, job.workspace_id, about);
  }

  async purgeWorkspace(job: JobEntity): Promise<Draft> {
    const { workspace, through } = job.input as PurgeInput;
    await purgeWorkspace(this.database.main, workspace);
    await this.cutter.cut(workspace, through);
    return auditDraft('workspace.purged', RUNFEED_ITSELF, SYSTEM_WORKSPACE, { name: workspace });
  }
}
