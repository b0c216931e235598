-- Says whether an export uses a saved query, which then must not be deleted.
--
-- Locks: none. The caller holds the head, under which exports are saved.
create or replace function runfeed.is_exported(workspace text, query_name text)
returns boolean
language sql stable
as $$
  select exists (select from runfeed.exports where workspace_id = workspace and query = query_name)
$$;
