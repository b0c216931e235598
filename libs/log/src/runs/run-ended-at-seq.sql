-- Gives the id of the run that the event with this seq has ended or recorded, or null.
--
-- With statistics taken while the table was empty, the planner may choose any index. The range and the "order by", with
-- sorting turned off, make it choose the index on seq.
--
-- Locks: none.
create or replace function runfeed.run_ended_at_seq(workspace text, final_seq bigint)
returns uuid
language plpgsql stable
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
set enable_sort = off
as $$
begin
  return (
    select run_id from runfeed.runs
    where workspace_id = workspace and seq between final_seq and final_seq and ended_at is not null order by seq limit 1);
end $$;
