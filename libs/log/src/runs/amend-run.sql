-- Sets the progress or the cancel that history shows of a running run. A null leaves that column as it is.
--
-- Locks: the run.
create or replace function runfeed.amend_run(of_run uuid, new_progress text, cancelled_at timestamptz, reason text)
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
  -- A condition on the status would let the planner choose the index of all running runs.
  update runfeed.runs set progress = coalesce(new_progress, progress),
    cancel_requested_at = coalesce(cancelled_at, cancel_requested_at), cancel_reason = coalesce(reason, cancel_reason)
  where run_id = of_run and ended_at is null;
end $$;
