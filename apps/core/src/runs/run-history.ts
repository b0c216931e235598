import { Injectable } from '@nestjs/common';
import { z } from 'zod';
import {
  DEFAULT_PAGE_SIZE,
  fields,
  Problem,
  runOf,
  scopeOf,
  viewOf,
  workspaceNotFound,
  type Principal,
  type Run,
  type RunEnvelope,
  type RunList,
  type RunsQuery,
} from '#protocol';
import { Database, readRuns } from '#store';
import { decodeListCursor, encodeListCursor } from '../list-cursor.js';

const runPlace = z.object({ started_at: fields.time, id: fields.uuid });

export function runNotFound(index?: number): Problem {
  return new Problem('not_found', 'There is no such run, or this key may not see it. Check its id.', { index });
}

@Injectable()
export class RunHistory {
  constructor(private readonly database: Database) {}

  async list(principal: Principal, query: RunsQuery, maxBytes?: number): Promise<RunList> {
    const workspaceId = scopeOf(principal, query.workspace);
    const page = await readRuns(this.database.readerFor(workspaceId), {
      workspaceId,
      view: viewOf(principal, query),
      since: query.since,
      until: query.until,
      after: decodeListCursor(runPlace, query.cursor),
      limit: query.limit ?? DEFAULT_PAGE_SIZE,
      maxBytes,
    });
    if (!page) throw workspaceNotFound();
    const runs = page.envelopes.map((envelope) => runOf(JSON.parse(envelope) as RunEnvelope));
    const last = runs.at(-1);
    const next = last && page.hasMore ? encodeListCursor({ started_at: last.started_at, id: last.id }) : null;
    return { runs, next_cursor: next, resume_seq: page.head };
  }

  async get(principal: Principal, workspace: string | undefined, id: string): Promise<Run> {
    const runId = fields.uuid.safeParse(id).data;
    const page = runId ? await this.list(principal, { workspace, run_id: [runId], limit: 1 }) : undefined;
    if (!page?.runs[0]) throw runNotFound();
    return page.runs[0];
  }
}
