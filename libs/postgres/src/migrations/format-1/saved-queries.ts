import type { Migration } from '../migration.js';

export const savedQueries: Migration = {
  name: 'SavedQueries1798416000000',
  tables: `
create table runfeed.connections (
  id uuid primary key,
  workspace_id text collate "C" not null references runfeed.workspaces,
  name text collate "C" not null,
  url text not null,
  superuser boolean not null,
  created_at timestamptz not null default now(),
  unique (workspace_id, name)
);

-- The row outlives a deletion, so that a name and a version in run history never come to mean other SQL.
create table runfeed.saved_queries (
  workspace_id text collate "C" references runfeed.workspaces,
  name text collate "C",
  -- The versions from first_version to version exist: none, after a deletion.
  first_version int not null default 1,
  version int not null default 1,
  primary key (workspace_id, name)
);

create table runfeed.query_versions (
  workspace_id text collate "C" references runfeed.workspaces,
  name text collate "C",
  version int,
  connection text collate "C" not null,
  sql text not null,
  description text,
  params json not null,
  keys text[] not null,
  mask text[] not null,
  columns text[] not null,
  timeout_seconds float not null,
  max_rows bigint,
  created_by text not null,
  created_at timestamptz not null default now(),
  primary key (workspace_id, name, version)
);

create table runfeed.destinations (
  workspace_id text collate "C" primary key references runfeed.workspaces,
  folders text[] not null
);

create table runfeed.exports (
  id uuid primary key,
  workspace_id text collate "C" not null references runfeed.workspaces,
  name text collate "C" not null,
  query text collate "C" not null,
  version int,
  params json not null,
  key_name text,
  cron text not null,
  timezone text not null,
  format text not null,
  destination text not null,
  -- As an event's actor.
  created_by text not null,
  -- Whoever moves this on has the tick, so each tick is run once.
  next_run_at timestamptz(3) not null,
  created_at timestamptz not null default now(),
  unique (workspace_id, name)
);
`,
};
