import { Injectable } from '@nestjs/common';
import { envelopeWithin } from '#log';
import { BY_KEY, Database, type Queryable } from '#postgres';
import { DEFAULT_PAGE_SIZE, fields, followingViewOf, LIMITS, partsViewOf, showsEnvelope, workspaceOf } from '#protocol';
import type { ListQuery, Principal } from '#protocol';
import { decodeListCursor, encodeListCursor, type ReadOptions } from '#runtime';
import { showsContent } from './run-life.js';
import { NATIVE_FRAME_JSON, RunFinder } from './run-store.js';

/** A page whose items are still the text that was stored. */
interface PartPage {
  items: string[];
  seal: string | null;
  next_cursor: string | null;
}

export function partJson(field: string, { items, next_cursor }: PartPage, more = ''): string {
  return `{"${field}":[${items.join()}],${more}"next_cursor":${JSON.stringify(next_cursor)}}`;
}

export const canonicalJson = (page: PartPage): string => partJson('events', page, `"seal":${page.seal},`);

/** Reads a run's steps, canonical events and native frames. */
@Injectable()
export class RunParts {
  constructor(
    private readonly finder: RunFinder,
    private readonly database: Database,
  ) {}

  async read(
    principal: Principal,
    id: string,
    part: RunPart,
    query: ListQuery,
    { signal, maxBytes }: ReadOptions,
  ): Promise<PartPage> {
    const workspaceId = workspaceOf(principal, query.workspace);
    const after = decodeListCursor(fields.count, query.cursor) ?? -1;
    const { run } = await this.finder.toRead({ principal, workspaceId }, id);
    const view = partsViewOf(followingViewOf(principal));
    if (part === 'native' && !showsContent(view, run)) return { items: [], seal: null, next_cursor: null };

    const db = this.database.readerFor(workspaceId, signal);
    const { items, hasMore, seal } = await readRunPart(
      db,
      part,
      run.run_id,
      after,
      query.limit ?? DEFAULT_PAGE_SIZE,
      maxBytes,
    );
    const last = items.at(-1);
    return {
      items: items.map(({ json }) => json).filter((json) => part === 'native' || showsEnvelope(view, json)),
      seal: seal !== null && showsEnvelope(view, seal) ? seal : null,
      next_cursor: last && hasMore ? encodeListCursor(last.place) : null,
    };
  }
}

const PARTS = {
  steps: 'index as place, envelope from runfeed.run_steps',
  canonical: 'seq as place, envelope from runfeed.canonical_events',
  native: `seq as place, ${NATIVE_FRAME_JSON} as envelope from runfeed.native_frames`,
};

type RunPart = keyof typeof PARTS;

interface PartRows {
  items: { place: number; json: string }[];
  hasMore: boolean;
  /** The run's latest seal, from the same snapshot. */
  seal: string | null;
}

/** Reads a page of one part of a run. The caller must have checked that the reader may see the run. */
export async function readRunPart(
  db: Queryable,
  part: RunPart,
  runId: string,
  after: number,
  limit: number,
  maxBytes: number = LIMITS.pageBytes,
): Promise<PartRows> {
  const rows = await db.query<{ seal: string | null; place: number | null; envelope: string | null }>(
    `select seal, page.* from runfeed.long_runs left join (
       select place, ${envelopeWithin(String(maxBytes), 'place')}
       from (select * from (select ${PARTS[part]} where run_id = $1) part where place > $2::bigint order by place limit $3) found
     ) page on true
     where run_id = $1 order by place`,
    [runId, after, limit + 1],
    { first: BY_KEY },
  );
  const found = rows.flatMap(({ place, envelope }) => (place === null ? [] : { place, json: envelope }));
  const items = found.slice(0, limit).flatMap(({ place, json }) => (json === null ? [] : { place, json }));
  return { items, hasMore: found.length > items.length, seal: rows[0]?.seal ?? null };
}
