-- Ends a run's wait. A running run now starts at "started", and its timeout counts from here. Gives the run's state, or no row
-- if the run is gone.
--
-- "cancelled" says that the caller must not do the work. Runfeed ends a waiting run as soon as it is cancelled, so that may be
-- so of a run that is over. It is then told only to the first who takes it: whoever comes later has decided to try again.
--
-- Locks: the run, the long run, then that of its first attempt if that is over.
create or replace function runfeed.take_run(of_run uuid, started timestamptz, new_timeout float8)
returns table (status text, code text, waiting boolean, cancelled boolean, cancel_reason text)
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
  stored runfeed.runs := runfeed.lock_run(of_run);
  run runfeed.long_runs := runfeed.lock_long_run(of_run);
  allowed interval := coalesce(make_interval(secs => new_timeout), run.timeout);
  is_cancelled boolean := run.cancel_due or stored.cancel_requested_at is not null;
begin
  if run.run_id is null then return; end if;
  if run.running then
    perform runfeed.restart_run(of_run, started, new_timeout);
    update runfeed.long_runs set waiting = false, taken_at = started, timeout = allowed, deadline_at = now() + allowed
    where run_id = of_run;
    -- The work goes on after all, so an earlier attempt's cancel no longer reaches the first attempt's new children.
    update runfeed.long_runs set cancel_deadline_at = null
    where run_id = run.retry_of and not running and cancel_deadline_at is not null and not is_cancelled;
  else
    is_cancelled := is_cancelled and run.finish_fingerprint is null and coalesce(run.taken_at = started, true);
    update runfeed.long_runs set taken_at = started where run_id = of_run and taken_at is null;
  end if;
  return query select stored.status::text, stored.code::text, false, is_cancelled, stored.cancel_reason;
end $$;
