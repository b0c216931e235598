-- Takes a workspace's head if it is free. It gives false if the head is locked, or if there is no such workspace.
--
-- Locks: the head, with no wait.
create or replace function runfeed.try_lock_head(workspace text)
returns boolean
language plpgsql
as $$
begin
  perform from runfeed.heads where workspace_id = workspace for no key update skip locked;
  return found;
end $$;
