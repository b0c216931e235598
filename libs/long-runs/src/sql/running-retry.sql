-- Gives a running retry of this first attempt, or null. An attempt may start before the one that it follows has ended, and it then
-- runs below that one. Of these, this gives the upper one, whose cancel reaches both.
--
-- Locks: none.
create or replace function runfeed.running_retry(first_attempt uuid)
returns runfeed.long_runs
language plpgsql stable
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
as $$
declare
  retry runfeed.long_runs;
begin
  -- The limit bounds the work of a caller that holds the head.
  select * into retry from (select * from runfeed.long_runs where retry_of = first_attempt and running limit 8) some_retries
  order by (select attempt from runfeed.find_run(run_id)) limit 1;
  return retry;
end $$;
