-- Replaces the labels and measures that history shows of a finished run. Its final event stays as it is.
--
-- Locks: the run, and those of the trigger recount_run.
create or replace function runfeed.amend_finished_run(of_run uuid, new_labels text, new_measures text)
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
  update runfeed.runs set labels = new_labels, measures = new_measures
  where run_id = of_run and (labels, measures) is distinct from (new_labels, new_measures);
end $$;
