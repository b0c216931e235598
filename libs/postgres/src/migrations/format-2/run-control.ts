import type { Migration } from '../migration.js';

export const runControl: Migration = {
  name: 'RunControl1798416000006',
  tables: `
    alter table runfeed.long_runs
      add column above uuid,
      add column progress_event text,
      add column progress_unsent boolean not null default false,
      add column progress_due_at timestamptz,
      add column cancel_due boolean not null default false,
      add column cancel_deadline_at timestamptz,
      add column signals int not null default 0;`,
  online: [
    'create index concurrently if not exists long_runs_below on runfeed.long_runs (above) where running and above is not null',
  ],
};
