-- Whether a workspace exists and is not deleted. An application's transaction calls this, so it leaves the heads alone.
--
-- Locks: none.
create or replace function runfeed.has_workspace(workspace text)
returns boolean
language plpgsql
stable
set enable_seqscan = off
as $$
begin
  return exists (select from runfeed.workspaces where id = workspace and deleted_at is null);
end $$;
