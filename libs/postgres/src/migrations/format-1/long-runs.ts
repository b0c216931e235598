import type { Migration } from '../migration.js';

export const longRuns: Migration = {
  name: 'LongRuns1798243200000',
  tables: `
-- Beside "runs", for those that were started as running or were given steps or frames. Other runs cost nothing here.
create table runfeed.long_runs (
  run_id uuid primary key,
  workspace_id text collate "C" not null,
  first_seq bigint not null,
  running boolean not null,
  -- Its row in "runs" is gone. What it stored is too much for a cascade, and is deleted in short transactions.
  dropped boolean not null default false,
  timeout interval,
  -- In no index, so that a renewal rewrites none.
  deadline_at timestamptz,
  -- Of its finish, or of the last step or frame after that.
  changed_at timestamptz not null default now(),
  -- The channels that have had deltas. By these a snapshot knows what Redis has lost.
  channels text[] not null default '{}',
  finish_fingerprint text,
  expected_frames bigint,
  native_count int not null default 0,
  native_max_seq bigint,
  native_bytes bigint not null default 0,
  step_bytes bigint not null default 0,
  canonical_bytes bigint not null default 0,
  revision int not null default 0,
  sealed_watermark jsonb,
  seal text
) with (fillfactor = 70);
create index long_runs_running on runfeed.long_runs (workspace_id, run_id) where running;
create index long_runs_dropped on runfeed.long_runs (workspace_id) where dropped;

-- This table and the next hold copies of the latest revisions, as history outlives the log.
create table runfeed.run_steps (
  run_id uuid references runfeed.long_runs,
  index int,
  seq bigint not null,
  -- Of the step's content, whoever wrote it and when.
  digest bytea not null,
  envelope text not null,
  primary key (run_id, index)
);

create table runfeed.canonical_events (
  run_id uuid references runfeed.long_runs,
  seq bigint,
  envelope text not null,
  primary key (run_id, seq)
);

create table runfeed.native_frames (
  run_id uuid references runfeed.long_runs,
  seq bigint,
  -- Counts the run's frames as they were stored, with no gap: a cursor, in whatever order the seqs come.
  arrival int not null,
  provider text not null,
  frame text not null,
  primary key (run_id, seq)
);
-- Partial, so that a plan made while the table was empty cannot use it to look for a seq among all of a run's frames.
create unique index native_frames_by_arrival on runfeed.native_frames (run_id, arrival) where arrival > 0;
`,
};
