// Written by `npm run migration`. Edit the .sql files, not this.
export const functions: string[] = [
  `create or replace function runfeed.append(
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
  with_own_retention text[];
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
      perform runfeed.fill_claims(claims);
    end if;
  end if;

  with_own_retention := array(
    select workspace_id from runfeed.workspace_limits where workspace_id = any (workspaces) and run_retention_seconds is not null);

  with numbered as (
    select d.*, head + row_number() over (partition by d.workspace_id collate "C" order by d.n) as seq
    from (
      select *, string_to_table as body, (ordinality - 1)::int as n
      from rows from (unnest(drafts), string_to_table(bodies, e'\\n')) with ordinality
    ) d, lateral (select heads[array_position(workspaces, d.workspace_id)] as head) locked
    where head >= 0 and d.request <> all (refused) and d.n not in (select unnest(repeated))
  ), fresh as materialized (
    select n, workspace_id, seq, type, name, source, kind, query, connection_name, status, key_name, run_id,
      thread_id, visible_to, is_run, started_at,
      '{"seq":' || seq || ',"id":"' || id || '","ts":"' || committed_at || '",' || body as envelope
    from numbered
  ), into_events as (
    insert into runfeed.events (workspace_id, seq, ts, type, name, source, kind, query, connection_name, status,
      key_name, run_id, thread_id, visible_to, envelope)
    select workspace_id, seq, commit_time, type, name, source, kind, query, connection_name, status,
      key_name, run_id, thread_id, visible_to, envelope
    from fresh
  ), runs as materialized (
    select workspace_id, seq, coalesce(started_at, commit_time) as started_at, type, name, source, kind, query, connection_name,
      status, key_name, run_id, thread_id, visible_to, envelope, facts.*,
      status = 'running' or cardinality(visible_to) > 1 or workspace_id = any (with_own_retention) as is_kept
    from fresh, runfeed.run_facts(envelope, workspace_id, name, query, kind, connection_name, source, status, key_name,
      visible_to, started_at, commit_time) facts
    where is_run
  ), into_partition as (
    insert into runfeed.newest_runs (workspace_id, seq, started_at, updated_at, type, name, source, kind, query,
      connection_name, status, key_name, run_id, thread_id, visible_to, envelope, ended_at, duration_ms, code, terms)
    select workspace_id, seq, started_at, commit_time, type, name, source, kind, query,
      connection_name, status, key_name, run_id, thread_id, visible_to, envelope, ended_at, duration_ms, code, terms
    from runs where not is_kept
  ), into_kept as (
    insert into runfeed.kept_runs (workspace_id, seq, started_at, updated_at, type, name, source, kind, query,
      connection_name, status, key_name, run_id, thread_id, visible_to, envelope, ended_at, duration_ms, code, terms)
    select workspace_id, seq, started_at, commit_time, type, name, source, kind, query,
      connection_name, status, key_name, run_id, thread_id, visible_to, envelope, ended_at, duration_ms, code, terms
    from runs where is_kept
  ), claimed as (
    -- A draft's claims all get the same envelope: that of an earlier claim, or else the one just written. That of a finished
    -- run is left empty, because history holds it. fill_claims fetches it if the write is ever repeated.
    select c.workspace_id, c.claim, c.fingerprint, first.seq is null as is_new,
      min(coalesce(first.seq, c.seq)) over same_draft as seq,
      min(coalesce(first.envelope, c.envelope) collate "C") over same_draft as envelope
    from (
      select n, workspace_id, claim, fingerprint, null::bigint as seq, null as envelope
      from json_to_recordset(claims) c (n int, request int, workspace_id text, claim text, fingerprint text)
      where request <> all (refused) and heads[array_position(workspaces, workspace_id)] >= 0
      union all
      select n, null, null, null, seq, case when is_run and status <> 'running' then '' else envelope end from fresh where claims is not null
    ) c
    left join lateral (
      select * from runfeed.idempotency_claims where (workspace_id, claim) = (c.workspace_id, c.claim) offset 0
    ) first on true
    window same_draft as (partition by c.n)
  ), into_claims as (
    insert into runfeed.idempotency_claims (workspace_id, claim, fingerprint, seq, envelope, created_at)
    select workspace_id, claim, fingerprint, seq, envelope, commit_time from claimed where claim is not null and is_new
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
  insert into runfeed.outbox (workspace_id, first_seq, last_seq, bytes, created_at)
  select workspace_id, first_seq, last_seq, bytes, commit_time from spans;

  if found then
    perform pg_notify('runfeed_outbox', '');
  end if;
end $$;`,
  `create or replace function runfeed.count_events(after bigint, through bigint, gaps jsonb)
returns bigint
language sql immutable
as $$
  select through - after - coalesce(sum(greatest(least((gap -> 1)::bigint, through) - greatest((gap -> 0)::bigint, after), 0)), 0)::bigint
  from jsonb_array_elements(gaps) gap
$$;`,
  `create or replace function runfeed.current_epoch()
returns text
language plpgsql stable
set jit = off
as $$
begin
  if not runfeed.is_continuous() then
    raise sqlstate 'RF003' using message = 'PostgreSQL may have lost commits, and the log is not recovered yet.';
  end if;
  return (select epoch from runfeed.installation);
end $$;`,
  `create or replace function runfeed.end_leases()
returns trigger
language plpgsql
as $$
begin
  update runfeed.webhooks set turn = new.start_seq, lease = null, due_at = case when lease is null then due_at else now() end;
  return null;
end $$;`,
  `create or replace trigger log_recovered after update of start_seq on runfeed.installation
  for each row execute function runfeed.end_leases();`,
  `create or replace function runfeed.erase_copies()
returns trigger
language plpgsql
set enable_seqscan = off
as $$
begin
  update runfeed.owed_events set envelope = null, key_name = null, run_id = null, visible_to = '{}'
  where workspace_id = new.workspace_id and seq = new.seq;
  delete from runfeed.dead_letters where workspace_id = new.workspace_id and seq = new.seq;
  return null;
end $$;`,
  `create or replace trigger event_erased after update of type on runfeed.events
  for each row when (new.type = 'event.erased') execute function runfeed.erase_copies();`,
  `create or replace function runfeed.is_continuous()
returns boolean
language plpgsql stable
set jit = off
as $$
begin
  -- A standby cannot read an unlogged table, and gives out no seq.
  if pg_is_in_recovery() then return true; end if;
  return exists (select from runfeed.continuity c where c.origin = runfeed.origin_of(c.tableoid, c.xmin));
end $$;`,
  `create or replace function runfeed.item_fault(kind text, item json)
returns text
language plpgsql
as $$
declare
  rules jsonb := '{"visible_to": "subjects", "idempotency_key": "name", "traceparent": "trace"}';
  required text[];
  field text;
  value json;
  fault text;
  outside_strings text;
  brackets text;
begin
  if json_typeof(item) <> 'object' then return 'body: Send one JSON object, or several in an array.'; end if;

  outside_strings := regexp_replace(replace(item::text, e'\\\\"', ''), '"[^"]*"', '', 'g');
  -- The last KiB of an event's 64 is left for the fields that the envelope adds.
  if octet_length(item::text) - length(outside_strings) + length(translate(outside_strings, e' \\t\\r\\n', '')) > 63 * 1024 then
    return 'body: Larger than 63 KiB. Store bulky content elsewhere, and link to it.';
  end if;
  brackets := translate(regexp_replace(outside_strings, '[^][{}]+', '', 'g'), '{}', '[]');
  for level in 0..64 loop
    brackets := replace(brackets, '[]', '');
    exit when brackets = '';
  end loop;
  if brackets <> '' then return 'data: Nested more than 64 levels deep. Flatten it, or send it as a string.'; end if;

  if kind = 'run' then
    required := '{status}';
    rules := rules || '{"status": "status", "source": "slug", "name": "name", "kind": "name", "query": "name",
      "version": "count", "connection_name": "name", "rows": "count", "duration_ms": "number", "error": "text",
      "code": "name", "started_at": "time", "ended_at": "time", "sent_at": "time",
      "labels": "labels", "thread_id": "name", "key_name": "subject", "timeout_seconds": "timeout",
      "parent_run_id": "uuid", "attempt": "ordinal"}';
  elsif item ->> 'type' = 'change' then
    required := '{resource,resource_id}';
    rules := rules || '{"type": "type", "resource": "name", "resource_id": "name"}';
  else
    required := '{name}';
    rules := rules || '{"type": "type", "name": "name", "data": "any", "run_id": "uuid", "thread_id": "name"}';
  end if;

  for field, value in select * from json_each(item) loop
    fault := case
      when not rules ? field then 'Not known here. Check its spelling, or leave it out.'
      when rules ->> field <> 'any' and json_typeof(value) <> 'null' then runfeed.value_fault(rules ->> field, value)
    end;
    if fault is not null then return left(field, 100) || ': ' || fault; end if;
  end loop;
  foreach field in array required loop
    if item ->> field is null then return field || ': Missing. Add it.'; end if;
  end loop;
  if item ->> 'ended_at' is not null and item ->> 'status' = 'running' then
    return 'ended_at: A running run has not ended. Give it with the finish.';
  end if;
  return null;
end $$;`,
  `create or replace function runfeed.mark_continuous()
returns void
language plpgsql
as $$
begin
  insert into runfeed.continuity (origin) values ('') on conflict (singleton) do update set origin = '';
  -- The row is now this transaction's, and stays so through a second change.
  update runfeed.continuity c set origin = runfeed.origin_of(c.tableoid, c.xmin);
end $$;`,
  `create or replace function runfeed.origin_of(of_table oid, written_by xid)
returns text
language plpgsql stable
as $$
begin
  return concat_ws(' ', (select epoch from runfeed.installation), (select oid from pg_database where datname = current_database()),
    of_table, written_by);
end $$;`,
  `create or replace function runfeed.recover_log()
returns boolean
language plpgsql
set jit = off
as $$
declare
  start bigint;
  kept_position bigint;
  highest bigint;
  batch record;
begin
  perform pg_advisory_xact_lock(hashtext('runfeed.recover'));
  if runfeed.is_continuous() then return false; end if;
  -- pg_restore adds this constraint last. Until then, rows and triggers may still be missing.
  if not exists (select from pg_constraint where conname = 'workspace_limits_workspace_id_fkey' and connamespace = 'runfeed'::regnamespace) then
    raise object_not_in_prerequisite_state using message = 'The database is still being restored.';
  end if;

  perform from runfeed.heads order by workspace_id for no key update;
  select position into kept_position from runfeed.ledger_head for no key update;
  select greatest(max(head_seq), kept_position) into highest from runfeed.heads;
  start := (extract(epoch from clock_timestamp()) * 1e6)::bigint;
  -- This server's clock is behind that of the last jump, so only a wide margin is left to rely on.
  if start < highest + 1000 then start := highest + 1000000000; end if;

  update runfeed.ledger_head set position = start;
  update runfeed.ledger_floor set gaps = runfeed.with_gap(gaps, position, kept_position, start);
  update runfeed.workspaces w set gaps = runfeed.with_gap(gaps, floor_seq, h.head_seq, start)
  from runfeed.heads h where h.workspace_id = w.id;
  update runfeed.heads set head_seq = start;
  -- A workspace that was lost may be made again, and its old cursors are still about. So new ones begin here too.
  update runfeed.installation set start_seq = start, recovered_at = now(), epoch = split_part(epoch, '-', 1) || '-' || to_hex(start);
  perform runfeed.mark_continuous();

  for batch in
    select array_agg(id order by id) as ids,
      array_agg((0, gen_random_uuid(), id, 'log.recovered', null, null, null, null, null, null, null, null, '{}', null, false, null)::runfeed.draft
        order by id) as drafts,
      string_agg(format('"workspace_id":%s,"actor":"_system/runfeed","visible_to":[],"type":"log.recovered","data":{"kept_through_seq":%s%s}}',
        to_json(id), gaps -> -1 -> 0, case id when '_system' then ',"kept_through_position":' || kept_position end), e'\\n' order by id) as bodies
    from (select id, gaps, row_number() over () as n from runfeed.workspaces join runfeed.heads on workspace_id = id) logs
    group by n / 256
  loop
    perform runfeed.append(batch.ids, batch.drafts, batch.bodies, null, true);
  end loop;
  return true;
end $$;`,
  `create or replace function runfeed.request_cancels(
  workspace text, drafts runfeed.draft[], bodies text, fields text, grace_seconds float8, root uuid
)
returns boolean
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
  fresh runfeed.draft[];
  fresh_bodies text;
  requested_at text;
  event runfeed.draft;
begin
  if not runfeed.lock_head(workspace) then return false; end if;
  if root is not null and not exists (select from runfeed.long_runs where run_id = root and running) then return false; end if;
  select array_agg(drafts[n] order by n), string_agg(body, e'\\n' order by n) into fresh, fresh_bodies
  from string_to_table(bodies, e'\\n') with ordinality line (body, n)
  where (select running and cancel_deadline_at is null from runfeed.long_runs where run_id = (drafts[n]).run_id);

  if fresh is not null then
    select committed_at into requested_at from runfeed.append(array[workspace], fresh, fresh_bodies, null, true);
    foreach event in array fresh loop
      perform runfeed.amend_run(event.run_id, ',"cancel_requested_at":"' || requested_at || '"' || fields, null);
      update runfeed.long_runs set cancel_due = false, cancel_deadline_at = now() + make_interval(secs => grace_seconds)
      where run_id = event.run_id;
      update runfeed.long_runs set cancel_due = true where above = event.run_id and running and cancel_deadline_at is null;
    end loop;
  end if;
  return true;
end $$;`,
  `create or replace function runfeed.run_facts(
  envelope text, workspace text, name text, query text, kind text, connection_name text, source text, status text,
  key_name text, visible_to text[], started_at timestamptz, committed_at timestamptz
)
returns table (ended_at timestamptz, duration_ms float8, code text, terms tsvector)
language sql stable
as $$
  select
    case when status <> 'running' then least(committed_at, case
      when entry ? 'ended_at' then (entry ->> 'ended_at')::timestamptz
      when entry ? 'started_at' and duration is not null and not run ? 'timeout_seconds'
        then started_at + least(floor(duration), 3e14) * interval '1 ms' end) end,
    duration, entry ->> 'code',
    array_to_tsvector(array_remove(
      array[
        'w' || workspace, 'n' || name, 'q' || query, 'k' || kind, 'c' || connection_name, 'o' || nullif(source, 'rest'),
        'u' || nullif(status, 'success'), 's' || key_name, 'e' || (entry ->> 'code'),
        't' || substr(run ->> 'traceparent', 4, 32), 'p' || (run ->> 'parent_run_id'),
        case when duration >= 1 then 'd' || least(floor(ln(duration) / ln(2::float8) + 1e-9), 40)::int::text end
      ]::text[] collate "C"
      || case when cardinality(visible_to) > 1 then array(select 's' || unnest(visible_to)) else array['s' || visible_to[1]] end
      || case when run ? 'labels' then array(
        select case when n > 32 then 'L' when length(value) <= 200 then 'l' || key || '=' || value end
        from jsonb_each_text(run -> 'labels') with ordinality label (key, value, n) limit 33) end,
      null))
  from (
    select run, run -> 'entry' as entry, (run #>> '{entry,duration_ms}')::float8 as duration
    from (select runfeed.parse_json(envelope) as run offset 0) parsed offset 0
  ) fields
$$;`,
  `create or replace function runfeed.stamp(
  max_events int, max_bytes int, out epoch text, out stamped bigint, out head bigint
)
language plpgsql
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
as $$
declare
  before record;
  drawn bigint;
  done bigint;
  is_settled boolean;
begin
  stamped := 0;
  select ctid as place, * into before from runfeed.ledger_head;
  select case when is_called then last_value else 0 end into drawn from runfeed.outbox_id_seq;
  -- Logical replication copies the tables and not the sequence.
  if drawn < before.pending_id then
    update runfeed.ledger_head set outbox_floor = 0, pending_id = 0;
    before.outbox_floor := 0;
  end if;

  if exists (select from runfeed.outbox where id > before.outbox_floor) then
    select ctid as place, * into before from runfeed.ledger_head for no key update;
    done := before.outbox_floor;
    -- A transaction of the future is one of the server that a dump came from.
    is_settled := before.pending_xact < pg_snapshot_xmin(pg_current_snapshot()) or before.pending_xact > pg_current_xact_id();
    if is_settled then
      done := least(before.pending_id, (select id - 1 from runfeed.outbox where id > done order by id limit 1));
      before.pending_id := greatest(drawn, done);
      before.pending_xact := pg_current_xact_id();
    end if;

    -- With no join, there is no order of tables for a plan to get wrong.
    with moved as (
      delete from runfeed.outbox where id = any (array(
        select id from (
          select id, sum(last_seq - first_seq + 1) over earlier as events_before, sum(bytes) over earlier as bytes_before
          from (select * from runfeed.outbox where id > done order by id limit max_events) oldest
          window earlier as (order by id rows between unbounded preceding and 1 preceding)
        ) pending
        where coalesce(events_before < max_events and bytes_before < max_bytes, true)
      ))
      returning *
    ), entered as (
      insert into runfeed.ledger (last_position, workspace_id, first_seq, last_seq, bytes, total_bytes, stamped_at)
      select before.position + sum(last_seq - first_seq + 1) over (order by id), workspace_id, first_seq, last_seq, bytes,
        before.total_bytes + sum(bytes) over (order by id), clock_timestamp()
      from moved
      returning last_position, total_bytes
    ), advanced as (
      update runfeed.ledger_head h set position = last.last_position, total_bytes = last.total_bytes,
        outbox_floor = done, pending_id = before.pending_id, pending_xact = before.pending_xact
      from (select * from entered order by last_position desc limit 1) last
      where h.ctid = before.place
      returning h.position
    )
    select coalesce(max(position) - before.position, 0), max(position) into stamped, head from advanced;
  end if;

  -- If commits may have been lost, this fails, which takes back the positions.
  select runfeed.current_epoch(), coalesce(head, (select position from runfeed.ledger_head)) into epoch, head;
end $$;`,
  `create or replace function runfeed.uptime_since(moment timestamptz)
returns interval
language plpgsql stable
as $$
begin
  return (
    select coalesce(sum(greatest(until - greatest(since + pause, moment), '0')), '0') from (
      select since, until, case when since > moment then least(3 * (since - lag(until, 1, moment) over (order by since)), '20 s')
        else '0' end as pause
      from runfeed.uptime where since >= coalesce((select max(since) from runfeed.uptime where since <= moment), moment)
    ) spans);
end $$;`,
  `create or replace function runfeed.with_gap(gaps jsonb, floor bigint, gap_after bigint, gap_end bigint)
returns jsonb
language sql immutable
as $$
  select coalesce(jsonb_agg(gap order by n), '[]') || jsonb_build_array(jsonb_build_array(gap_after, gap_end))
  from jsonb_array_elements(gaps) with ordinality listed (gap, n) where (gap -> 1)::bigint > floor
$$;`,
];
