-- Whether a key is revoked, as of the snapshot of the statement that asks. An unknown key is not.
--
-- Locks: none.
create or replace function runfeed.is_revoked(workspace text, key_name text)
returns boolean
language plpgsql
stable
set enable_seqscan = off
as $$
begin
  return exists (select from runfeed.keys k where (k.workspace_id, k.name) = (workspace, key_name) and k.revoked_at is not null);
end $$;
