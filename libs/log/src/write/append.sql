-- Step 3 of an event's path: the only way into the log.
--
-- Job: it commits a group of requests, each as a whole or not at all: the events, the runs, and one outbox row that
-- lists each workspace's span of seqs.
-- Invariant: an event gets its seq while its workspace's head is locked, so a log commits in order and skips no number.
-- Trade-off: the writers of one workspace take turns, which is why they commit in groups.
-- Next: apps/relay/src/relay.ts, which the notification at the end wakes.
--
-- Arguments:
--
-- - drafts: the columns of each event, with the number of its request. "bodies" holds a line for each: its envelope after
--   "ts", which is stored and never read.
-- - claims: idempotency records, each for the draft at the place n, from 0. No two are the same.
-- - wait: whether to wait for a locked head. If not, that workspace's drafts are left out, and any other lock
--   that is not free almost at once fails the call with 55P03.
--
-- The reply is small, because the locks are held until it has been sent, and a frozen client reads nothing:
--
-- - heads: the head of each of "workspaces" before the call; null if it is locked, and -1 if there is no such
--   workspace.
-- - conflicts: for each refused request, the first draft whose idempotency key was used for other content.
-- - repeats: a character for each draft, 'r' if it was written before. Null if there are none.
--
-- The plans are kept, even behind a pooler, and may have been made while a table was empty. So the settings below rule
-- out scans of whole tables, and "offset 0" keeps a look-up by key from being turned into a join in another order.
--
-- The inserts fire two triggers: keep_event_viewers and keep_run_viewers index who may see a row. For an event that
-- starts or belongs to a long run they also fire advance_long_run, in libs/long-runs/src/sql, which has all of a long
-- run's states.
--
-- Locks: the heads, in the order of their ids. Then advance_long_run locks long runs and their jobs.
create or replace function runfeed.append(
  workspaces text[], drafts runfeed.draft[], bodies text, claims json, wait boolean, out committed_at text,
  out heads bigint[], out conflicts int[], out repeats text
)
language plpgsql
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
set lock_timeout = '250ms'
as $$
declare
  commit_time timestamptz;
  refused int[] := '{}';
  repeated int[] := '{}';
begin
  if wait then
    perform from runfeed.heads h where h.workspace_id = any (workspaces) order by h.workspace_id for no key update;
  else
    -- Other workspaces share this commit, so it does not wait long for a row that a trigger or a claim needs.
    perform set_config('lock_timeout', '10ms', true);
  end if;

  select array_agg(
    case when locked.head_seq is not null then locked.head_seq
         when not exists (select from runfeed.heads h where h.workspace_id = w.id) then -1 end
    order by w.n)
  into heads
  from unnest(workspaces) with ordinality w (id, n)
  left join lateral (
    select h.head_seq from runfeed.heads h where h.workspace_id = w.id for no key update skip locked
  ) locked on true;

  -- No seq is given out if commits may have been lost. A recovery needs the heads, so none can come in between.
  perform runfeed.current_epoch();

  commit_time := date_trunc('milliseconds', clock_timestamp());
  committed_at := to_char(commit_time at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"');

  if claims is not null then
    with known as (
      select c.n, c.request, c.fingerprint = first.fingerprint as same
      from json_to_recordset(claims) c (n int, request int, workspace_id text, claim text, fingerprint text), lateral (
        select * from runfeed.idempotency_claims where (workspace_id, claim) = (c.workspace_id, c.claim) offset 0
      ) first
    ), conflicting as (
      select request, min(n) as n from known where not same group by request
    )
    select array(select request from conflicting), array(select n from conflicting), array(select n from known)
    into refused, conflicts, repeated;

    if cardinality(repeated) > 0 then
      select string_agg(case when n in (select unnest(repeated)) then 'r' else '-' end, '' order by n)
      into repeats from generate_series(0, cardinality(drafts) - 1) n;
    end if;
  end if;

  with numbered as (
    select d.*, head + row_number() over (partition by d.workspace_id collate "C" order by d.n) as seq
    from (
      select *, (ordinality - 1)::int as n from rows from (unnest(drafts), string_to_table(bodies, e'\n')) with ordinality
    ) d, lateral (select heads[array_position(workspaces, d.workspace_id)] as head) locked
    where head >= 0 and d.request <> all (refused) and d.n not in (select unnest(repeated))
  ), fresh as materialized (
    -- The column string_to_table is the draft's body. To rename it, "rows from" would have to list every column before it.
    select *, '{"seq":' || seq || ',"id":"' || id || '","ts":"' || committed_at || '",' || string_to_table as envelope from numbered
  ), into_events as (
    insert into runfeed.events (workspace_id, seq, ts, envelope, step_index, digest,
      type, name, source, kind, query, connection_name, status, key_name, run_id, thread_id, visible_to,
      code, cause, trace_id, parent_run_id, started_by, duration_ms, labels, will_retry, error_line, search_text)
    select workspace_id, seq, commit_time, envelope, step_index, digest,
      type, name, source, kind, query, connection_name, status, key_name, run_id, thread_id, visible_to,
      code, cause, trace_id, parent_run_id, started_by, duration_ms, labels, will_retry, error_line, search_text
    from fresh
  ), into_runs as (
    insert into runfeed.runs (workspace_id, seq, event_id, updated_at, started_at, ended_at, bytes,
      type, name, source, kind, query, connection_name, status, key_name, run_id, thread_id, visible_to,
      code, cause, trace_id, parent_run_id, started_by, duration_ms, labels, will_retry, error_line, search_text,
      actor, traceparent, version, timeout_seconds, attempt, rows, error, given_started_at, given_ended_at, measures)
    select workspace_id, seq, id, commit_time, coalesce(given_started_at, commit_time),
      case when status <> 'running' then least(stated_end, commit_time) end, octet_length(envelope),
      type, name, source, kind, query, connection_name, status, key_name, run_id, thread_id, visible_to,
      code, cause, trace_id, parent_run_id, started_by, duration_ms, labels, will_retry, error_line, search_text,
      actor, traceparent, version, timeout_seconds, attempt, rows, error, given_started_at, given_ended_at, measures
    from fresh where is_new_run
  ), claimed as (
    -- A draft's claims all tell of the same write: that of an earlier claim, or else the one just made. The envelope of a
    -- finished run is left empty, because readClaimed can build it from history.
    select c.workspace_id, c.claim, c.fingerprint, first.seq is null as is_new,
      min(coalesce(first.seq, c.seq)) over same_draft as seq,
      min(coalesce(first.created_at, commit_time)) over same_draft as created_at,
      min(coalesce(first.envelope, c.envelope) collate "C") over same_draft as envelope
    from (
      select n, workspace_id, claim, fingerprint, null::bigint as seq, null as envelope
      from json_to_recordset(claims) c (n int, request int, workspace_id text, claim text, fingerprint text)
      where request <> all (refused) and heads[array_position(workspaces, workspace_id)] >= 0
      union all
      select n, null, null, null, seq, case when status <> 'running' then '' else envelope end from fresh where claims is not null
    ) c
    left join lateral (
      select * from runfeed.idempotency_claims where (workspace_id, claim) = (c.workspace_id, c.claim) offset 0
    ) first on true
    window same_draft as (partition by c.n)
  ), into_claims as (
    insert into runfeed.idempotency_claims (workspace_id, claim, fingerprint, seq, envelope, created_at)
    select workspace_id, claim, fingerprint, seq, envelope, created_at from claimed where claim is not null and is_new
  ), spans as (
    select workspace_id, min(seq) as first_seq, max(seq) as last_seq, sum(octet_length(envelope)) as bytes
    from fresh group by workspace_id
  ), into_heads as (
    -- Every row conflicts. Unlike an update with a join, this finds each head by its key, whatever the statistics say.
    insert into runfeed.heads as h (workspace_id, head_seq, events_written, bytes_written)
    select workspace_id, last_seq, last_seq - first_seq + 1, bytes from spans
    on conflict (workspace_id) do update set head_seq = excluded.head_seq,
      events_written = h.events_written + excluded.events_written, bytes_written = h.bytes_written + excluded.bytes_written
  )
  insert into runfeed.outbox (workspace_ids, first_seqs, last_seqs, events, bytes, created_at)
  select array_agg(workspace_id), array_agg(first_seq), array_agg(last_seq), sum(last_seq - first_seq + 1), sum(bytes), commit_time
  from spans having count(*) > 0;

  if found then
    perform pg_notify('runfeed_outbox', '');
  end if;
end $$;
