-- Ends a job, for a function that commits the job's result. The plan is cached, so it must not depend on the table's size.
--
-- Locks: the job.
create or replace function runfeed.delete_job(job uuid)
returns void
language plpgsql
set enable_seqscan = off
as $$
begin
  delete from runfeed.background_jobs where id = job;
end $$;
