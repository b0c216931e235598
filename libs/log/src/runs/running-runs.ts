// The runs that are running now, for the welcome of a stream.
import type { Queryable } from '#postgres';
import { envelopeOfRow, WHOLE_LOG, type RunRow, type View } from '#protocol';
import { inScope, Parameters, viewSql } from '../read/view-sql.js';
import { runWithin } from './run-sql.js';

const MAX_BYTES = 4 * 1024 * 1024;

export interface RunningRuns {
  /** Newest first. */
  envelopes: string[];
  /** Whether the limit of runs or of bytes left some out. */
  hasMore: boolean;
}

interface Wanted {
  view?: View;
  /** Only runs that started at this seq or earlier. */
  through?: number;
  limit: number;
}

/** Reads them for each workspace, or with `null` for all. The view applies before the limits do. */
export async function readRunningRuns(
  db: Queryable,
  scopes: (string | null)[],
  { view = WHOLE_LOG, through = Number.MAX_SAFE_INTEGER, limit }: Wanted,
): Promise<RunningRuns[]> {
  const parameters = new Parameters();
  const rows = await db.query<{ runs: (RunRow | null)[] | null }>(
    `select (
       select json_agg(run order by run_id desc) from (
         select run_id, ${runWithin(MAX_BYTES, 'run_id desc')} from (
           select * from (select * from runfeed.runs where status = 'running' and ${inScope('asked.scope')} offset 0) running
           where seq <= ${parameters.bind(through, 'bigint')} and ${viewSql(view, parameters)}
           order by run_id desc limit ${limit + 1}
         ) newest
       ) fitting
     ) as runs
     from unnest(${parameters.bind(scopes, 'text[]')}) with ordinality asked (scope, n) order by n`,
    parameters.values,
  );
  return rows.map(({ runs }) => {
    const envelopes = (runs ?? []).slice(0, limit).flatMap((run) => (run ? envelopeOfRow(run) : []));
    return { envelopes, hasMore: (runs?.length ?? 0) > envelopes.length };
  });
}
