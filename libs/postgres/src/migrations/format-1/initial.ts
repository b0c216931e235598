import type { Migration } from '../migration.js';

/** The columns behind `Facets`. Events and runs share them, so one SQL condition serves both. */
const FACET_COLUMNS = `
  type text collate "C" not null,
  name text collate "C",
  source text,
  kind text,
  query text,
  connection_name text,
  status text,
  key_name text,
  thread_id text collate "C",
  visible_to text[] not null,
  -- An access path, never the rule: the one subject that sees the row, '*', '' for several, or null for admins only.
  audience text collate "C" generated always as (
    case when '*' = any (visible_to) then '*' when cardinality(visible_to) > 1 then '' else visible_to[1] end
  ) stored`;

/** For small tables that are rewritten all the time. Truncation is off because it takes an exclusive lock. */
const CHURN = `autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = false`;

export const initial: Migration = {
  name: 'Initial1798156800000',
  tables: `
create table runfeed.installation (
  singleton boolean primary key default true check (singleton),
  -- Names this history of the log. Redis keys carry it, so another history's entries are never served.
  epoch text not null default left(replace(gen_random_uuid()::text, '-', ''), 12),
  -- Counts changes to keys and limits. The row's lock makes them commit in this order, so "version > n" misses none.
  key_version bigint not null default 0
);
insert into runfeed.installation default values;

create table runfeed.workspaces (
  id text collate "C" primary key,
  created_at timestamptz not null default now(),
  -- Events up to here are gone. It is kept apart from the head, so that retention never blocks a write.
  floor_seq bigint not null default 0,
  deleted_at timestamptz,
  -- The key version at its deletion. Its keys' own rows may be purged before a process has polled them.
  version bigint
);
create index workspaces_by_version on runfeed.workspaces (version) where version is not null;

create table runfeed.heads (
  workspace_id text collate "C" primary key references runfeed.workspaces,
  head_seq bigint not null default 0,
  events_written bigint not null default 0,
  bytes_written bigint not null default 0
) with (fillfactor = 30, ${CHURN});

create table runfeed.keys (
  workspace_id text collate "C" not null references runfeed.workspaces,
  name text collate "C" not null,
  role text not null check (role in ('member', 'admin', 'operator')),
  read_only boolean not null,
  created_at timestamptz not null default now(),
  expires_at timestamptz,
  revoked_at timestamptz,
  version bigint not null default 0,
  primary key (workspace_id, name),
  check ((role = 'operator') = (workspace_id = '_system'))
);
create index keys_by_version on runfeed.keys (version) where version > 0;

create table runfeed.key_secrets (
  hash text collate "C" primary key,
  workspace_id text collate "C" not null,
  key_name text collate "C" not null,
  -- A token's expiry, or the end of a rotation's grace.
  expires_at timestamptz,
  -- The Grant, if this is a token.
  token jsonb,
  foreign key (workspace_id, key_name) references runfeed.keys
);
create index key_secrets_by_key on runfeed.key_secrets (workspace_id, key_name);
create index tokens_by_subject on runfeed.key_secrets ((token ->> 'subject')) where token is not null;
create index tokens_by_expiry on runfeed.key_secrets (expires_at) where token is not null;

-- Envelopes are text: jsonb refuses U+0000 and lone surrogates, and would serialize them anew at every read.
create table runfeed.events (
  seq bigint not null,
  ts timestamptz not null,
  run_id uuid,
  workspace_id text collate "C" not null,
  ${FACET_COLUMNS},
  envelope text not null,
  primary key (workspace_id, seq)
);
create index events_by_audience on runfeed.events (workspace_id, audience, seq) where audience is not null;
create index events_by_run on runfeed.events (run_id) where run_id is not null;
create index events_by_thread on runfeed.events (workspace_id, thread_id, seq) where thread_id is not null;

create table runfeed.runs (
  run_id uuid primary key,
  seq bigint not null,
  started_at timestamptz not null,
  updated_at timestamptz not null,
  workspace_id text collate "C" not null,
  ${FACET_COLUMNS},
  -- A copy, as history outlives the log.
  envelope text not null
);
create index runs_by_time on runfeed.runs (started_at, run_id);
create index runs_by_workspace on runfeed.runs (workspace_id, started_at, run_id);
create index runs_by_audience on runfeed.runs (workspace_id, audience, started_at, run_id) where audience is not null;
create index runs_by_thread on runfeed.runs (workspace_id, thread_id) where thread_id is not null;
create index runs_that_failed on runfeed.runs (workspace_id, started_at, run_id) where status = 'error';

create table runfeed.idempotency_claims (
  created_at timestamptz not null,
  seq bigint not null,
  workspace_id text collate "C" not null,
  -- A hash of the writing key's name and its idempotency key.
  claim text collate "C" not null,
  fingerprint text not null,
  -- A copy, as a claim may outlive its event.
  envelope text not null,
  primary key (workspace_id, claim)
);
create index idempotency_claims_by_time on runfeed.idempotency_claims (created_at);

-- Rows are inserted under the head's lock, so within a workspace the order of ids is the order of seqs.
create table runfeed.outbox (
  id bigint generated always as identity primary key,
  first_seq bigint not null,
  last_seq bigint not null,
  bytes bigint not null,
  created_at timestamptz not null,
  workspace_id text collate "C" not null
) with (${CHURN});

-- Outbox rows in the order in which they were stamped. It gives every event a position across all workspaces.
create table runfeed.ledger (
  last_position bigint primary key,
  first_seq bigint not null,
  last_seq bigint not null,
  bytes bigint not null,
  -- The bytes of this row and all before it. Redis's memory budget is a difference of two of these.
  total_bytes bigint not null,
  stamped_at timestamptz not null,
  workspace_id text collate "C" not null
);

create table runfeed.ledger_head (
  singleton boolean primary key default true check (singleton),
  position bigint not null default 0,
  total_bytes bigint not null default 0
) with (fillfactor = 10, ${CHURN});
insert into runfeed.ledger_head default values;

create table runfeed.ledger_floor (
  singleton boolean primary key default true check (singleton),
  position bigint not null default 0
);
insert into runfeed.ledger_floor default values;

create table runfeed.event_viewers (
  seq bigint,
  workspace_id text collate "C",
  subject text collate "C",
  primary key (workspace_id, subject, seq)
);

create table runfeed.run_viewers (
  started_at timestamptz,
  run_id uuid,
  workspace_id text collate "C",
  subject text collate "C",
  primary key (workspace_id, subject, started_at, run_id)
);

-- Null is no limit, or the deployment's own retention.
create table runfeed.workspace_limits (
  workspace_id text collate "C" primary key references runfeed.workspaces,
  writes_per_second int,
  max_streams int,
  max_streams_per_key int,
  event_retention_seconds bigint,
  run_retention_seconds bigint,
  -- From the same counter as a key's, so that processes can poll for changes.
  version bigint not null,
  -- The writes so far have used up the rate until this time.
  paid_until timestamptz not null default '-infinity'
) with (fillfactor = 50);
create index workspace_limits_by_version on runfeed.workspace_limits (version);

-- A gateway's streams count for as long as it keeps reporting.
create table runfeed.gateways (
  id uuid primary key,
  seen_at timestamptz not null
);

create table runfeed.gateway_streams (
  workspace_id text collate "C",
  gateway_id uuid references runfeed.gateways on delete cascade,
  streams int not null,
  -- Only for workspaces that limit their streams per key.
  by_key jsonb not null,
  primary key (workspace_id, gateway_id)
);

-- Work that must follow a commit, written in that commit. BullMQ only carries it: a row goes when its work is done.
create table runfeed.jobs (
  id uuid primary key,
  kind text not null,
  workspace_id text collate "C" not null references runfeed.workspaces,
  input jsonb not null,
  state text not null default 'pending' check (state in ('pending', 'dead')),
  attempts int not null default 0,
  error text,
  created_at timestamptz not null default now(),
  due_at timestamptz not null default now()
);
create index jobs_due on runfeed.jobs (due_at) where state = 'pending';
create index jobs_by_workspace on runfeed.jobs (workspace_id, id);

create table runfeed.staged (
  id bigint generated always as identity primary key,
  staged_at timestamptz not null default clock_timestamp(),
  workspace_id text collate "C" not null,
  kind text not null check (kind in ('event', 'run')),
  body text not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = false);
create index staged_by_workspace on runfeed.staged (workspace_id, id);

create table runfeed.set_aside (
  id bigint primary key,
  staged_at timestamptz not null,
  set_aside_at timestamptz not null default now(),
  workspace_id text collate "C" not null,
  kind text not null,
  -- Null if the workspace was deleted, as its purge may be over.
  body text,
  reason text not null
);
create index set_aside_by_time on runfeed.set_aside (set_aside_at);
create index set_aside_by_workspace on runfeed.set_aside (workspace_id, id);

-- The operators' workspace, with its first event.
insert into runfeed.workspaces (id) values ('_system');
with first as (
  insert into runfeed.events (workspace_id, seq, ts, type, visible_to, envelope)
  select '_system', 1, ts, 'workspace.created', '{}', format(
    '{"seq":1,"id":"%s","ts":"%s","workspace_id":"_system","actor":"_system/runfeed","visible_to":[],"type":"workspace.created"}',
    gen_random_uuid(), to_char(ts at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'))
  from date_trunc('milliseconds', now()) ts
  returning workspace_id, ts, octet_length(envelope) as bytes
), head as (
  insert into runfeed.heads select workspace_id, 1, 1, bytes from first
)
insert into runfeed.outbox (workspace_id, first_seq, last_seq, bytes, created_at) select workspace_id, 1, 1, bytes, ts from first;

do $$
begin
  begin
    if to_regrole('runfeed_writer') is null then create role runfeed_writer nologin; end if;
  exception
    -- Roles belong to the cluster, where another database may be migrating at this moment.
    when duplicate_object or unique_violation then null;
    when insufficient_privilege then return;
  end;
  grant usage on schema runfeed to runfeed_writer;
end $$;`,
};
