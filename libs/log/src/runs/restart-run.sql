-- Sets the start that history shows of a running run, and its timeout unless that is null. Its run.started stays as it is.
--
-- Locks: the run.
create or replace function runfeed.restart_run(of_run uuid, started timestamptz, new_timeout float8)
returns void
language plpgsql
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
as $$
begin
  update runfeed.runs set started_at = started, given_started_at = started, timeout_seconds = coalesce(new_timeout, timeout_seconds)
  where run_id = of_run and ended_at is null;
end $$;
