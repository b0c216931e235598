-- Counts a workspace's pending jobs of one kind whose input contains these fields.
--
-- Locks: none.
create or replace function runfeed.count_pending_jobs(of_kind text, workspace text, fields jsonb)
returns bigint
language sql stable
as $$
  select count(*) from runfeed.background_jobs
  where state = 'pending' and kind = of_kind and workspace_id = workspace and input @> fields
$$;
