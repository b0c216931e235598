// The step from format 2 to format 3. From its first commit on, no statement of an older process works: each
// names a table, a column or a function that is gone. `npm run check:release` holds that against the released code.
import { queryOne, type Queryable } from '../../queryable.js';
import type { Migration, ReportProgress } from '../migration.js';
import { convertRunsAndEvents } from './convert.js';
import { ACCESS } from './reshape-access.js';
import { outwaitAutovacuum, RUN_INDEXES, RUNS } from './reshape-runs.js';
import { SUBSCRIPTIONS } from './reshape-subscriptions.js';

/** An application may call `emit` and `record_run` throughout, so those and what they call are only replaced, later. */
const DROP_FUNCTIONS = `
  do $$
  declare
    signature regprocedure;
  begin
    for signature in
      select oid from pg_proc where pronamespace = 'runfeed'::regnamespace and proname not in (
        'emit', 'record_run', 'stage', 'readable_json', 'item_fault', 'value_fault', 'number_fault', 'time_fault')
    loop
      execute format('drop function if exists %s cascade', signature);
    end loop;
  end $$;`;

const RENAME = `
  alter table runfeed.installation rename to deployment;
  alter table runfeed.workspace_limits rename to limits;
  alter table runfeed.uptime rename to uptime_spans;`;

async function buildIndexes(db: Queryable, report: ReportProgress): Promise<void> {
  const indexes = Object.entries(RUN_INDEXES);
  const { has_runs } = await queryOne<{ has_runs: boolean }>(
    db,
    'select exists (select from runfeed.new_runs) as has_runs',
  );
  for (const [done, [name, definition]] of indexes.entries()) {
    await db.query(`create index if not exists ${name} on runfeed.new_runs ${definition}`);
    if (has_runs) report('Building indexes', done + 1, indexes.length);
  }
  if (has_runs) await db.query('analyze runfeed.new_runs, runfeed.events');
}

/** An export of runs has no query. export-cursor.ts, in libs/exports, says what the other columns are for. */
const EXPORTS = `
  alter table runfeed.exports alter query drop not null, add runs jsonb, add exported_seq bigint not null default 0,
    add file_at timestamptz, add file_through bigint, add file_run_id uuid;`;

export const reshape: Migration = {
  name: 'Reshape1798416000012',
  tables: [
    outwaitAutovacuum('runfeed.events, runfeed.runs, runfeed.long_runs, runfeed.rollups'),
    DROP_FUNCTIONS,
    RENAME,
    ACCESS,
    SUBSCRIPTIONS,
    EXPORTS,
    RUNS,
  ].join('\n'),
  online: [convertRunsAndEvents, buildIndexes],
};

export const swapRuns: Migration = {
  name: 'SwapRuns1798416000013',
  tables: `
    ${outwaitAutovacuum('runfeed.runs, runfeed.new_runs, runfeed.long_runs')}
    drop table runfeed.runs, runfeed.run_partitions, runfeed.run_conversion, runfeed.conversion cascade;
    alter table runfeed.new_runs rename to runs;
    alter index runfeed.new_runs_pkey rename to runs_pkey;
    alter table runfeed.long_runs drop first_seq;`,
};
