-- Gives a finished run the labels and measures that follow from so many native frames, unless more have come since. Its final
-- event is kept, as a later seal starts from that, and a repeated finish is answered with it.
--
-- It is no part of seal_run, since it may wait for a fold, and that function holds up the workspace's writers.
--
-- Locks: the run, its workspace's watermark, the long run.
create or replace function runfeed.add_usage(of_run uuid, frames int, final text, labels text, measures text)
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
  perform runfeed.lock_run(of_run);
  if not exists (select from runfeed.long_runs where run_id = of_run and native_count = frames) then return; end if;
  perform runfeed.amend_finished_run(of_run, labels, measures);
  update runfeed.long_runs set final_event = final where run_id = of_run and final_event is null;
end $$;
