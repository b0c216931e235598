-- Moves staged rows that cannot be appended to the table set_aside, and says how many were still there.
--
-- Locks: those rows.
create or replace function runfeed.set_aside_rows(ids bigint[], why text, keep_body boolean)
returns int
language sql
as $$
  with taken as (delete from runfeed.staged where id = any (ids) returning *), kept as (
    insert into runfeed.set_aside (id, staged_at, workspace_id, kind, body, reason)
    select id, staged_at, workspace_id, kind, case when keep_body then body end, why from taken returning 1
  ) select count(*)::int from kept
$$;
