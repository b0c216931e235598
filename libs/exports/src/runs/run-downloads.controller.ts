import { Controller, Get, Query, Req, Res } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { Caller } from '#access';
import { runReply, runsExportQuery, scopeOf, viewOf, type Principal, type RunsExportQuery } from '#protocol';
import { Answers } from '#runtime';
import { RunDownloads } from './run-downloads.js';

@Controller('v1/runs/export')
export class RunDownloadsController {
  constructor(private readonly downloads: RunDownloads) {}

  @Get()
  @Answers(200, 'Stream every run that matches, newest first, as NDJSON or CSV', runReply, 'One run on each line.')
  async export(
    @Caller() principal: Principal,
    @Query({ schema: runsExportQuery }) query: RunsExportQuery,
    @Req() request: FastifyRequest,
    @Res() reply: FastifyReply,
  ): Promise<void> {
    const { workspace, order, since, until } = query;
    const search = { workspaceId: scopeOf(principal, workspace), view: viewOf(principal, query), order, since, until };
    await this.downloads.send(search, query, request, reply);
  }
}
