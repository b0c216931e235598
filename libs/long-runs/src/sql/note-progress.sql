-- Stores a running run's progress, with the body of the event that tells of it, and renews the run. Gives true if the caller
-- is to append that event, false if the last was under a second ago, and null if the run is not running or is being
-- finished. The event stays unsent until append has it, so the worker sends it if the caller does not.
--
-- Locks: the run, the long run.
create or replace function runfeed.note_progress(of_run uuid, progress text, event text)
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
  may_send boolean;
begin
  perform runfeed.lock_run(of_run);
  select coalesce(progress_due_at <= now(), true) into may_send from runfeed.long_runs
  where run_id = of_run and running and (finishing_until > now()) is not true for no key update;
  if not found then return null; end if;
  perform runfeed.amend_run(of_run, progress, null, null);
  update runfeed.long_runs set progress_event = event, progress_unsent = true,
    progress_due_at = case when may_send then now() + interval '1 s' else progress_due_at end,
    deadline_at = greatest(deadline_at, now() + timeout)
  where run_id = of_run;
  return may_send;
end $$;
