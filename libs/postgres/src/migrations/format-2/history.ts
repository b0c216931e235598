import type { Migration } from '../migration.js';

/** What is deleted by row is vacuumed at a fiftieth of its size, not at a fifth, so that its space is soon used again. */
const VACUUM_EARLY = 'autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 10000';

export const history: Migration = {
  name: 'History1798416000004',
  tables: `
    -- This lock holds up no writer, and autovacuum gives way only to one who waits for a second.
    select set_config('runfeed.lock_timeout', current_setting('lock_timeout'), true), set_config('lock_timeout', '5s', true);
    lock table runfeed.runs in share update exclusive mode;
    select set_config('lock_timeout', current_setting('runfeed.lock_timeout'), true);

    -- "runs" itself now holds only what release 1 stored, until convert_runs has moved that and emptied it. Reading it
    -- also reads its children, so the statements of release 1 still find every run.
    alter table runfeed.runs
      add column ended_at timestamptz,
      add column duration_ms float8,
      add column home int,
      add column code text,
      add column terms tsvector,
      set (autovacuum_enabled = off);

    -- The parent of every table that has these columns filled in. It holds no rows, and its indexes are their pattern.
    create table runfeed.history (primary key (run_id)) inherits (runfeed.runs);
    create index on runfeed.history (workspace_id, started_at, run_id);
    create index on runfeed.history (started_at, run_id);
    create index on runfeed.history (workspace_id, audience, started_at, run_id) where audience is not null;
    create index history_that_failed on runfeed.history (workspace_id, started_at, run_id) where status = 'error';
    create index on runfeed.history (workspace_id, thread_id) where thread_id is not null;
    create index on runfeed.history (workspace_id, ended_at, run_id) where ended_at is not null;
    create index on runfeed.history (ended_at, run_id) where ended_at is not null;
    create index on runfeed.history (workspace_id, seq) where ended_at is not null;
    -- Every search reads the list of pending entries, and one commit in many merges it, so it is kept short.
    create index on runfeed.history using gin (terms) with (gin_pending_list_limit = 512);

    create table runfeed.kept_runs (like runfeed.history including indexes, check (home is not null and home = 0))
      inherits (runfeed.history) with (${VACUUM_EARLY});
    alter table runfeed.kept_runs alter home set default 0;
    create index kept_runs_by_age on runfeed.kept_runs (workspace_id, updated_at) where status <> 'running';

    -- The first worker points this at a partition.
    create view runfeed.newest_runs as select * from only runfeed.kept_runs;

    -- Each is the table runs_<id>. Its runs were all written before "ends_at".
    create table runfeed.run_partitions (
      id int generated always as identity primary key,
      ends_at timestamptz not null,
      newest boolean not null default false,
      dropped boolean not null default false
    );

    create table runfeed.run_conversion (
      singleton boolean primary key default true check (singleton),
      next_run_id uuid not null default 'ffffffff-ffff-ffff-ffff-ffffffffffff',
      converted bigint not null default 0,
      estimated bigint not null
    );
    insert into runfeed.run_conversion (estimated) select greatest(reltuples, 0) from pg_class where oid = 'runfeed.runs'::regclass;

    create type runfeed.counted_run as (
      workspace_id text collate "C", seq bigint, home int, ended_at timestamptz, duration_ms float8, status text collate "C",
      type text collate "C", name text collate "C", source text collate "C", kind text collate "C", query text collate "C",
      connection_name text collate "C", code text collate "C", key_name text collate "C", visible_to text[] collate "C"
    );

    -- A workspace's finished runs up to this seq are in the rollups.
    create table runfeed.rollup_cursors (
      workspace_id text collate "C" primary key,
      seq bigint not null default 0,
      folded_at timestamptz not null default '-infinity'
    ) with (fillfactor = 30);

    create table runfeed.rollups (
      start timestamptz not null,
      count bigint not null,
      id uuid not null,
      span int not null,
      home int not null,
      overflow boolean not null,
      workspace_id text collate "C" not null,
      cube text collate "C" not null,
      status text not null,
      type text collate "C",
      name text collate "C",
      source text,
      kind text,
      query text,
      connection_name text,
      code text,
      key_name text,
      visible_to text[],
      bins smallint[] not null,
      counts int[] not null,
      primary key (workspace_id, cube, span, start, id, home)
    ) with (fillfactor = 80, toast_tuple_target = 4000, ${VACUUM_EARLY});
    create index rollups_by_home on runfeed.rollups (home);`,
  online: ['events', 'event_viewers', 'run_viewers', 'idempotency_claims', 'ledger'].map(
    (table) => `alter table runfeed.${table} set (${VACUUM_EARLY})`,
  ),
};
