import type { Migration } from '../migration.js';

export const subscribers: Migration = {
  name: 'Subscribers1798329600000',
  tables: `
create table runfeed.webhooks (
  id uuid primary key,
  workspace_id text collate "C" not null references runfeed.workspaces,
  -- An operator's key lives in another workspace than the log that it follows.
  key_workspace_id text collate "C" not null,
  key_name text collate "C" not null,
  url text not null,
  filter jsonb not null,
  secret text not null,
  old_secret text,
  old_secret_until timestamptz,
  state text not null default 'active' check (state in ('active', 'paused', 'disabled')),
  disabled_reason text,
  cursor bigint not null,
  -- It has no event between this seq and its workspace's scanned_seq. So it has work if and only if cursor < owed_seq.
  owed_seq bigint not null,
  -- Counts turns of delivery and rewinds. A worker whose turn is over can no longer move the cursor.
  turn bigint not null default 0,
  slow boolean not null default false,
  due_at timestamptz not null default now(),
  delivered bigint not null default 0,
  failed bigint not null default 0,
  failures int not null default 0,
  failing_since timestamptz,
  created_at timestamptz not null default now()
) with (fillfactor = 50);
create index webhooks_by_workspace on runfeed.webhooks (workspace_id, id);

create table runfeed.webhook_scans (
  workspace_id text collate "C" primary key references runfeed.workspaces,
  scanned_seq bigint not null default 0,
  scanned_at timestamptz not null default now()
) with (fillfactor = 30);

-- A ring for each webhook, so it needs no sweep.
create table runfeed.webhook_attempts (
  webhook_id uuid references runfeed.webhooks on delete cascade,
  slot int,
  id uuid not null,
  at timestamptz not null,
  seq bigint not null,
  event_id uuid not null,
  ok boolean not null,
  status int,
  error text,
  duration_ms int not null,
  primary key (webhook_id, slot)
) with (fillfactor = 50);

-- What the sessions of MCP's 2025 revisions have subscribed to, as their requests may each reach another core.
create table runfeed.mcp_subscriptions (
  -- A hash of the session's id and its key.
  session text collate "C",
  uri text collate "C",
  workspace_id text collate "C" not null references runfeed.workspaces,
  key_id text collate "C" not null,
  -- The head when it was made.
  after_seq bigint not null,
  used_at timestamptz not null default now(),
  primary key (session, uri)
);
create index mcp_subscriptions_by_key on runfeed.mcp_subscriptions (key_id);
`,
};
