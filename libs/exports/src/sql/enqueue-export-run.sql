-- Adds the job of an export's run, unless so many of its runs are waiting already. Says whether it did. The count is a
-- statement of its own, after the lock, so it sees the job of every request or tick that had the lock before.
--
-- Locks: the export, then the job.
create or replace function runfeed.enqueue_export_run(of_export uuid, run uuid, run_at text, max_waiting int)
returns boolean
language plpgsql
as $$
declare
  workspace text;
  fields jsonb := jsonb_build_object('export_id', of_export);
begin
  select workspace_id into workspace from runfeed.exports where id = of_export for no key update;
  if not found then return false; end if;
  if runfeed.count_pending_jobs('run_export', workspace, fields) >= max_waiting then return false; end if;
  perform runfeed.put_job(run, 'run_export', workspace, fields || jsonb_build_object('at', run_at));
  return true;
end $$;
