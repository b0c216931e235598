-- Has a run sealed, or sealed again. The job has its run's id, so a run has one at most.
--
-- Locks: the job. The caller holds the long run.
create or replace function runfeed.enqueue_seal(run runfeed.long_runs)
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
  perform runfeed.put_job(run.run_id, 'seal_run', run.workspace_id, '{}');
end $$;
