import type { Migration } from '../migration.js';

export const editClaims: Migration = {
  name: 'EditClaims1798416000014',
  tables: `
  create table runfeed.edit_claims (
    workspace_id text collate "C" not null,
    claim text collate "C" not null,
    fingerprint text not null,
    new_id uuid not null,
    salt text not null,
    created_at timestamptz not null default now(),
    primary key (workspace_id, claim)
  );
  create index edit_claims_by_time on runfeed.edit_claims (created_at);`,
};
