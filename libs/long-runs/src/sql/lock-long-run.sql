-- Locks a run's row in long_runs, and adds it first if the run was recorded as finished. Gives null if the run is gone.
--
-- Locks: the long run. The order everywhere is head, run, long run, job.
create or replace function runfeed.lock_long_run(run uuid)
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
  locked runfeed.long_runs;
begin
  if not exists (select from runfeed.long_runs where run_id = run) then
    insert into runfeed.long_runs (run_id, workspace_id, running)
    select run_id, workspace_id, false from runfeed.lock_run(run) where run_id is not null
    on conflict do nothing;
  end if;
  select * into locked from runfeed.long_runs where run_id = run and not run_deleted for no key update;
  return locked;
end $$;
