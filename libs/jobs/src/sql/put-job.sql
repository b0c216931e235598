-- Adds a job. If there is one with this id, that one starts over and is due now.
--
-- Locks: the job.
create or replace function runfeed.put_job(job uuid, of_kind text, workspace text, job_input jsonb)
returns void
language plpgsql
as $$
begin
  insert into runfeed.background_jobs (id, kind, workspace_id, input) values (job, of_kind, workspace, job_input)
  on conflict (id) do update set state = 'pending', attempts = 0, due_at = now();
end $$;
