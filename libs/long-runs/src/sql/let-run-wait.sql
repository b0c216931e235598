-- Marks a running run as waiting, and puts its timeout off by "seconds". A run that has been taken stays as it is, since the
-- take may have overtaken this call. Gives the run's state, or no row if the run is gone.
--
-- "cancelled" says that there is a cancel which no process has answered, by a finish or by taking the run after its end.
--
-- Locks: the run, the long run.
create or replace function runfeed.let_run_wait(of_run uuid, seconds float8)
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
  waits boolean := run.running and run.taken_at is null;
begin
  if run.run_id is null then return; end if;
  if waits then
    update runfeed.long_runs set waiting = true, deadline_at = now() + make_interval(secs => seconds) + timeout
    where run_id = of_run;
  end if;
  return query select stored.status::text, stored.code::text, waits,
    (run.cancel_due or stored.cancel_requested_at is not null) and run.finish_fingerprint is null
      and not (run.waiting and run.taken_at is not null),
    stored.cancel_reason;
end $$;
