-- Marks more events as due in the workspaces that have limits, and gives their number. The deployment's sweep skips a
-- workspace with its own retention, so even after that setting is removed it may hold events that are no longer in the
-- ledger. It stops before any event that is unstamped, or was stamped within the retention period.
--
-- No unmarked event of a workspace is older than its oldest_event_at. That works as oldest_run_at does in due_runs.
--
-- Locks: the rows of such workspaces, or their limits. Those that another holds are skipped.
create or replace function runfeed.mark_due_events(retention interval, max_events int)
returns int
language plpgsql
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
set enable_sort = off
as $$
declare
  workspace record;
  marked_seq bigint;
  oldest record;
  too_new jsonb;
  first_kept bigint;
  due record;
  marked int := 0;
begin
  for workspace in
    select workspace_id as id, cutoff
    from runfeed.limits, lateral (select now() - coalesce(make_interval(secs => event_retention_seconds), retention)) own (cutoff)
    where oldest_event_at < cutoff order by random()
  loop
    select greatest(floor_seq, due_seq) into marked_seq from runfeed.workspaces where id = workspace.id;
    select seq, ts into oldest from runfeed.events where workspace_id = workspace.id and seq > marked_seq order by seq limit 1;
    if not found or oldest.ts >= workspace.cutoff then
      update runfeed.limits set oldest_event_at = coalesce(oldest.ts, now())
      where workspace_id = (select workspace_id from runfeed.limits where workspace_id = workspace.id for no key update skip locked);
      continue;
    end if;

    -- This is the first seq of each workspace that was stamped too lately, or not at all. It is read once for all of them.
    if too_new is null then
      select coalesce(jsonb_object_agg(workspace_id, seq), '{}') into too_new from (
        select workspace_id, min(first_seq) as seq from (
          select workspace_id, first_seq from runfeed.unstamped
          union all
          select workspace_id, first_seq from (select * from runfeed.ledger_spans order by pass_position desc limit 20000) newest
          where stamped_at >= now() - coalesce(make_interval(secs => (
            (select jsonb_object_agg(workspace_id, event_retention_seconds) from runfeed.limits) ->> workspace_id)::float8), retention)
        ) spans group by workspace_id
      ) firsts;
    end if;

    select seq into first_kept from (
      select seq, ts from runfeed.events where workspace_id = workspace.id and seq > marked_seq order by seq limit max_events - marked
    ) next where ts >= workspace.cutoff limit 1;
    -- One step stays on one side of a gap, so that the floor never comes to lie within it.
    select count(*) as events, max(seq) as seq into due from (
      select seq from runfeed.events where workspace_id = workspace.id and seq > marked_seq
        and seq < least(first_kept, (too_new ->> workspace.id)::bigint, oldest.seq + max_events)
      order by seq limit max_events - marked
    ) next;
    continue when due.events = 0;
    update runfeed.workspaces set due_seq = greatest(due_seq, due.seq)
    where id = (select id from runfeed.workspaces where id = workspace.id for no key update skip locked);
    if found then marked := marked + due.events; end if;
    exit when marked = max_events;
  end loop;
  return marked;
end $$;
