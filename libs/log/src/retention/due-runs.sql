-- Gives finished runs whose workspace's retention has passed. Age counts from the last write, since a writer may backdate
-- a run. A workspace's finished runs are read by seq, which is oldest first, up to the first that is not due.
--
-- No finished run of a workspace is older than its oldest_run_at. A scan that finds nothing advances that time, so a
-- workspace costs nothing until it has a run to delete.
--
-- Locks: the rows of such workspaces. Those that another holds are skipped.
create or replace function runfeed.due_runs(retention interval, max_runs int)
returns table (run_id uuid, workspace_id text, seq bigint, updated_at timestamptz)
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
  oldest timestamptz;
  first_kept bigint;
  found_runs int;
begin
  for workspace in
    with own as materialized (
      select l.workspace_id as id, now() - make_interval(secs => run_retention_seconds) as cutoff
      from runfeed.limits l where run_retention_seconds is not null
    ), recent as (
      select w.id, w.oldest_run_at, (select jsonb_object_agg(id, cutoff) from own) ->> w.id as own_cutoff from runfeed.workspaces w
      where w.oldest_run_at < greatest(now() - retention, (select max(cutoff) from own))
    )
    select id, cutoff from recent, coalesce(own_cutoff::timestamptz, now() - retention) cutoff where oldest_run_at < cutoff
    -- A workspace with a long backlog then takes no more than its share of the calls.
    order by random()
  loop
    select r.updated_at into oldest from runfeed.runs r where r.workspace_id = workspace.id and ended_at is not null order by r.seq limit 1;
    if oldest is null or oldest >= workspace.cutoff then
      update runfeed.workspaces set oldest_run_at = coalesce(oldest, now())
      where id = (select id from runfeed.workspaces where id = workspace.id for no key update skip locked);
      continue;
    end if;

    select next.seq into first_kept from (
      select r.seq, r.updated_at from runfeed.runs r where r.workspace_id = workspace.id and ended_at is not null order by r.seq limit max_runs
    ) next where next.updated_at >= workspace.cutoff limit 1;
    return query select r.run_id, r.workspace_id collate "default", r.seq, r.updated_at from runfeed.runs r
      where r.workspace_id = workspace.id and ended_at is not null and r.seq < coalesce(first_kept, 9223372036854775807)
      order by r.seq limit max_runs;
    get diagnostics found_runs = row_count;
    max_runs := max_runs - found_runs;
    exit when max_runs = 0;
  end loop;
end $$;
