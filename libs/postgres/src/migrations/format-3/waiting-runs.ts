import type { Migration } from '../migration.js';

export const waitingRuns: Migration = {
  name: 'WaitingRuns1798416000019',
  tables: `
    alter table runfeed.long_runs
      -- No process stands behind the run. It stays true if the run ends in that state.
      add waiting boolean not null default false,
      -- The start that the process which took the run gave. It tells a repeated take from another.
      add taken_at timestamptz,
      -- The first attempt, if the same key started both.
      add retry_of uuid;
    create index long_runs_retries on runfeed.long_runs (retry_of) where running and retry_of is not null;`,
};
