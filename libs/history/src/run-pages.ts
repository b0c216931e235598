import { Injectable } from '@nestjs/common';
import { z } from 'zod';
import { runNotFound } from '#log';
import { DEFAULT_PAGE_SIZE, fields, outlineOf, runJsonOf, runOf, scopeOf, viewOf } from '#protocol';
import { workspaceNotFound, type Principal, type Run, type RunEnvelope, type RunList, type RunsQuery } from '#protocol';
import { decodeListCursor, encodeListCursor, type ReadOptions } from '#runtime';
import { History } from './history.js';

/** A page token names the time by which its list is ordered, so that it cannot be used for the other order. */
const PAGE_TOKENS = {
  started_at: z
    .object({ started_at: fields.time, id: fields.uuid })
    .transform(({ started_at: at, id }) => ({ at, id })),
  ended_at: z.object({ ended_at: fields.time, id: fields.uuid }).transform(({ ended_at: at, id }) => ({ at, id })),
};

/** A page whose runs are still the text of their envelopes. */
export type RunPage = Omit<RunList, 'runs'> & { envelopes: string[] };

export function runPageJson({ envelopes, ...rest }: RunPage): string {
  return `{"runs":[${envelopes.map(runJsonOf).join()}],${JSON.stringify(rest).slice(1)}`;
}

/** A run without its labels. */
export const outlineOfRun = (envelope: string): Run => runOf(outlineOf<RunEnvelope>(envelope));

/** Answers requests for runs: it applies the caller's view, and makes and reads page tokens. */
@Injectable()
export class RunPages {
  constructor(private readonly history: History) {}

  async list(principal: Principal, query: RunsQuery, { signal, maxBytes }: ReadOptions): Promise<RunPage> {
    const workspaceId = scopeOf(principal, query.workspace);
    const { order = 'started_at', since, until, limit = DEFAULT_PAGE_SIZE } = query;
    const [view, after] = [viewOf(principal, query), decodeListCursor(PAGE_TOKENS[order], query.cursor)];
    const page = await this.history.list(
      { workspaceId, view, order, since, until, after, limit, maxBytes },
      { signal },
    );
    if (!page) throw workspaceNotFound();
    const { envelopes, hasMore, head } = page;
    const last = hasMore ? envelopes.slice(-1).map(outlineOfRun)[0] : undefined;
    const next_cursor = last ? encodeListCursor({ [order]: last[order], id: last.id }) : null;
    return { envelopes, next_cursor, resume_seq: head };
  }

  /** Gives the run's latest envelope. */
  async get(principal: Principal, workspace: string | undefined, id: string, signal: AbortSignal): Promise<string> {
    const [runId, workspaceId] = [fields.uuid.safeParse(id).data, scopeOf(principal, workspace)];
    const envelope = runId ? await this.history.find({ workspaceId, view: viewOf(principal) }, runId, signal) : null;
    if (envelope === undefined) throw workspaceNotFound();
    if (envelope === null) throw runNotFound();
    return envelope;
  }
}
