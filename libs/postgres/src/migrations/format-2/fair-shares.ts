import type { Migration } from '../migration.js';

export const fairShares: Migration = {
  name: 'FairShares1798416000001',
  tables: `
    -- How many input fields the last relay that tried the row again knew.
    alter table runfeed.set_aside add column fields_known int not null default 0;`,
  online: [
    `create index concurrently if not exists jobs_due_by_workspace on runfeed.jobs (kind, workspace_id, due_at)
     where state = 'pending'`,
    `create index concurrently if not exists set_aside_for_unknown_field on runfeed.set_aside (fields_known, id)
     where reason like '%: Not known here.%'`,
  ],
};
