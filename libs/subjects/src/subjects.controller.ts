import { Controller, Get, Query, Req, Res } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { Caller, KeyWatcher, Needs, Requires, revokeTokens, Serves, type Called } from '#access';
import { ALERTS_NAMING } from '#alerts';
import { EXPORTS_NAMING, RunDownloads } from '#exports';
import { History } from '#history';
import { presentJob } from '#jobs';
import { HeadLocks } from '#log';
import { Database, queryOne } from '#postgres';
import {
  namesSubjects,
  requireScopes,
  runReply,
  subjectsExportQuery,
  WHOLE_LOG,
  workspaceNotFound,
  workspaceOf,
} from '#protocol';
import type { ErasureReply, Job, Principal, SubjectsExportQuery } from '#protocol';
import { Answers } from '#runtime';
import { CONSUMERS_NAMING, WEBHOOKS_NAMING } from '#subscriptions';
import { requestErasure } from '#tenancy';

const NAMING = {
  alerts: ALERTS_NAMING,
  webhooks: WEBHOOKS_NAMING,
  consumers: CONSUMERS_NAMING,
  exports: EXPORTS_NAMING,
};

type NamedBy = ErasureReply['named_by'];

@Controller()
export class SubjectsController {
  constructor(
    private readonly database: Database,
    private readonly headLocks: HeadLocks,
    private readonly watcher: KeyWatcher,
    private readonly history: History,
    private readonly downloads: RunDownloads,
  ) {}

  @Get('v1/subjects/export')
  @Requires('admin', 'read')
  @Needs('read')
  @Answers(200, 'Stream every run that an erasure of these subjects would reach', runReply, 'One run on each line.')
  async export(
    @Caller() principal: Principal,
    @Query({ schema: subjectsExportQuery }) query: SubjectsExportQuery,
    @Req() request: FastifyRequest,
    @Res() reply: FastifyReply,
  ): Promise<void> {
    const view = { ...WHOLE_LOG, conditions: [namesSubjects(query.subject ?? [])] };
    await this.downloads.send({ workspaceId: workspaceOf(principal, query.workspace), view }, query, request, reply);
  }

  @Serves('subjects', 'erase')
  async erase({ by, workspaceId, params, query }: Called<'subjects', 'erase'>): Promise<Job & { named_by: NamedBy }> {
    const { subject } = params;
    const named_by = await this.namedBy(workspaceId, [subject]);
    return { ...(await this.request(by, workspaceId, subject, query.keep_shared ? [subject] : undefined)), named_by };
  }

  @Serves('subjects', 'eraseAll')
  async eraseAll({ by, workspaceId, body }: Called<'subjects', 'eraseAll'>): Promise<ErasureReply> {
    const subjects = [...new Set(body.subjects)];
    const named_by = await this.namedBy(workspaceId, subjects);
    if (body.dry_run) {
      requireScopes(by, ['read'], 'A dry run');
      return { jobs: [], ...(await this.history.countReach(workspaceId, subjects)), named_by };
    }
    const jobs: Job[] = [];
    for (const subject of subjects)
      jobs.push(await this.request(by, workspaceId, subject, body.keep_shared ? subjects : undefined));
    return { jobs, named_by };
  }

  /** The tokens end first, so no erasure that was accepted leaves one working. */
  private async request(by: Principal, workspaceId: string, subject: string, leaving?: string[]): Promise<Job> {
    await revokeTokens(this.headLocks.for(workspaceId), by, workspaceId, subject);
    this.watcher.announce({ subjects: [`${workspaceId}/${subject}`] });
    const job = await requestErasure(this.headLocks.for(workspaceId), workspaceId, { subject, by, leaving });
    if (!job) throw workspaceNotFound();
    return presentJob(job);
  }

  private namedBy(workspaceId: string, subjects: string[]): Promise<NamedBy> {
    const lists = Object.entries(NAMING).map(([kind, sql]) => `to_json(array(${sql} order by name)) as ${kind}`);
    return queryOne(this.database.readerFor(workspaceId), `select ${lists.join()}`, [workspaceId, subjects]);
  }
}
