import type { Migration } from '../migration.js';

export const cursors: Migration = {
  name: 'Cursors1798416000007',
  tables: `
    alter table runfeed.webhooks
      add column name text collate "C",
      add column held boolean not null default false,
      add column headers text,
      add column header_names text[] not null default '{}',
      add column batch_size int not null default 1,
      add column format text not null default 'envelope',
      add column batched bigint not null default 0,
      add column max_attempts int,
      add column failed_seq bigint,
      add column suspect_seq bigint not null default 0,
      add column last_error text,
      add column lease jsonb;

    alter table runfeed.webhook_scans add column next_scan_at timestamptz not null default now();

    create table runfeed.dead_letters (
      cursor_id uuid not null references runfeed.webhooks on delete cascade,
      seq bigint not null,
      workspace_id text collate "C" not null,
      type text not null,
      key_name text collate "C",
      run_id uuid,
      visible_to text[] not null,
      attempts int not null,
      error text,
      failed_at timestamptz not null default now(),
      resend boolean not null default false,
      envelope text not null,
      primary key (cursor_id, seq)
    );
    create index dead_letters_by_event on runfeed.dead_letters (workspace_id, seq);
    create index dead_letters_to_resend on runfeed.dead_letters (cursor_id, seq) where resend;`,
  online: [
    'create unique index concurrently if not exists consumers_by_name on runfeed.webhooks (workspace_id, name) where name is not null',
    `create index concurrently if not exists webhooks_pending on runfeed.webhooks (id)
       where name is null and (state = 'active' or held) and cursor < owed_seq`,
  ],
};
