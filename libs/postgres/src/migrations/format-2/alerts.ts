import type { Migration } from '../migration.js';

export const alerts: Migration = {
  name: 'Alerts1798416000008',
  tables: `
    create table runfeed.alerts (
      workspace_id text collate "C" not null,
      name text collate "C" not null,
      rule jsonb not null,
      watched_since timestamptz not null default now(),
      firing boolean not null default false,
      changed_at timestamptz,
      clear_since timestamptz,
      value float8,
      note text,
      evaluated_at timestamptz,
      slow boolean not null default false,
      due_at timestamptz not null default now(),
      lease uuid,
      leased_at timestamptz,
      primary key (workspace_id, name)
    ) with (fillfactor = 50);
    create index alerts_due on runfeed.alerts (slow, due_at);

    create table runfeed.uptime (since timestamptz primary key, until timestamptz not null) with (fillfactor = 50);`,
};
