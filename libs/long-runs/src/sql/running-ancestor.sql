-- Gives this run if it is running, or else the nearest running run above it, or null. It looks past at most 8 finished
-- ones, as the caller holds the head. A finished long run remembers what ran above it. A running retry stands in for its
-- first attempt.
--
-- Locks: none.
create or replace function runfeed.running_ancestor(parent uuid)
returns runfeed.long_runs
language plpgsql
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
as $$
declare
  run runfeed.long_runs;
  retry runfeed.long_runs;
begin
  for hop in 0..8 loop
    select * into run from runfeed.long_runs where run_id = parent;
    if run.running then return run; end if;
    retry := runfeed.running_retry(parent);
    if retry.running then return retry; end if;
    parent := case when run.timeout is not null then run.above else (select parent_run_id from runfeed.find_run(parent)) end;
    exit when parent is null;
  end loop;
  return null;
end $$;
