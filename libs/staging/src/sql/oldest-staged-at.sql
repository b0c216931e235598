-- Gives when the oldest row was staged that no relay has appended to this workspace's log, or null if there is none.
--
-- Locks: none.
create or replace function runfeed.oldest_staged_at(workspace text)
returns timestamptz
language sql stable
as $$
  select staged_at from runfeed.staged where workspace_id = workspace order by id limit 1
$$;
