import type { Migration } from '../migration.js';

export const outages: Migration = {
  name: 'Outages1798416000010',
  tables: `
    -- is-continuous.sql says why this table is unlogged.
    create unlogged table runfeed.continuity (singleton boolean primary key default true check (singleton), origin text not null);
    -- mark-continuous.sql completes this row.
    insert into runfeed.continuity (origin) values ('');

    alter table runfeed.installation add start_seq bigint not null default 0, add recovered_at timestamptz;
    -- In format 2, "runfeed restored" kept the first number of new logs as the default of two columns.
    update runfeed.installation set start_seq = (
      select substring(pg_get_expr(adbin, adrelid) from '\\d+')::bigint from pg_attrdef join pg_attribute on (attrelid, attnum) = (adrelid, adnum)
      where adrelid = 'runfeed.heads'::regclass and attname = 'head_seq');
    alter table runfeed.heads alter head_seq set default 0;
    alter table runfeed.workspaces alter floor_seq set default 0,
      add gaps jsonb not null default '[]',
      -- Retention deletes the events up to here as soon as no webhook or consumer needs them.
      add due_seq bigint not null default 0,
      add cut_seq bigint not null default 0,
      add cut_at timestamptz,
      add writes_dropped bigint not null default 0;
    alter table runfeed.ledger_floor add gaps jsonb not null default '[]';

    alter table runfeed.webhooks
      add kept_from bigint not null default 0,
      add kept_through bigint not null default 0,
      add kept_bytes bigint not null default 0,
      add offered_seq bigint not null default 0,
      add started_over_at timestamptz not null default now(),
      add stalled_since timestamptz,
      add batch_bytes int;

    create table runfeed.owed_events (
      cursor_id uuid not null references runfeed.webhooks on delete cascade,
      seq bigint not null,
      ts timestamptz not null,
      run_id uuid,
      bytes int not null,
      workspace_id text collate "C" not null,
      type text not null,
      key_name text collate "C",
      visible_to text[] not null,
      envelope text,
      primary key (cursor_id, seq)
    );
    create index owed_events_by_event on runfeed.owed_events (workspace_id, seq);

    alter table runfeed.alerts
      add too_broad boolean not null default false,
      add late jsonb not null default '[]',
      add seen_seq bigint not null default 0;
    update runfeed.alerts a set seen_seq = head_seq from runfeed.heads h where h.workspace_id = a.workspace_id;`,
};
