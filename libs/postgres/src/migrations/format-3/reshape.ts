// The step from format 2 to format 3 that takes a moment. From its commit on, no statement of an older process works: each
// names a table, a column or a function that is gone. `npm run check:release` holds that against the released code.
import type { Migration } from '../migration.js';
import { ACCESS } from './reshape-access.js';
import { RUNS } from './reshape-runs.js';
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

export const reshape: Migration = {
  name: 'Reshape1798416000012',
  tables: [DROP_FUNCTIONS, RENAME, ACCESS, SUBSCRIPTIONS, RUNS].join('\n'),
};
