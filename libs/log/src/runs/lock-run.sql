-- Locks a run against changes and deletion, and gives its row. The row's fields are null if there is no such run.
--
-- Locks: the run.
create or replace function runfeed.lock_run(of_run uuid)
returns runfeed.runs
language plpgsql
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
as $$
declare
  run runfeed.runs;
begin
  select * into run from runfeed.runs where run_id = of_run for no key update;
  return run;
end $$;
