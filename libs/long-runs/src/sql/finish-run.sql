-- Commits a running run's final event, its row in history and its seal job together, and gives "finished". It gives
-- "unchanged" if the run is not running. The timeout sweep passes no fingerprint. The deadline is then checked again under
-- the lock, because a write may have renewed it. A waiting run has no process to wind down, so its cancel has no grace.
--
-- The final event carries the run's latest start, progress and cancel. If one came after it was drafted, this gives "outdated",
-- and the caller drafts it again. The run takes no progress meanwhile, so a flood of that cannot keep it from ending.
--
-- Locks: the head, the run, the long run, its job.
create or replace function runfeed.finish_run(final runfeed.draft, body text, fingerprint text, frames_sent bigint)
returns text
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
  stored runfeed.runs;
  run runfeed.long_runs;
  retry uuid;
begin
  if not runfeed.lock_head(final.workspace_id) then return 'unchanged'; end if;
  stored := runfeed.lock_run(final.run_id);
  select * into run from runfeed.long_runs where run_id = final.run_id for no key update;
  if not found or not run.running or run.workspace_id <> final.workspace_id
    or (fingerprint is null and least(run.deadline_at, run.cancel_deadline_at) > now()
      and not (run.waiting and run.cancel_deadline_at is not null)) then
    return 'unchanged';
  end if;
  if (stored.progress, stored.cancel_requested_at) is distinct from (final.progress, final.cancel_requested_at)
    or run.taken_at <> final.given_started_at then
    update runfeed.long_runs set finishing_until = now() + interval '5 s' where run_id = run.run_id;
    return 'outdated';
  end if;

  perform runfeed.end_run(final, body);
  update runfeed.long_runs set running = false, changed_at = now(), finish_fingerprint = fingerprint, expected_frames = frames_sent
  where run_id = run.run_id;
  -- What ran below this run goes to its retry, if that has started, or else to the run above.
  select run_id into retry from runfeed.long_runs
  where retry_of = coalesce(run.retry_of, run.run_id) and running and above = run.run_id limit 1;
  update runfeed.long_runs set above = coalesce(nullif(retry, run_id), run.above) where above = run.run_id and running;
  perform runfeed.enqueue_seal(run);
  return 'finished';
end $$;
