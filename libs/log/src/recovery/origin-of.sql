-- Describes where a row was written: in which epoch, database, table and transaction. A restore changes the last three,
-- and VACUUM FULL none of them.
--
-- Locks: none.
create or replace function runfeed.origin_of(of_table oid, written_by xid)
returns text
language plpgsql stable
as $$
begin
  return concat_ws(' ', (select epoch from runfeed.deployment), (select oid from pg_database where datname = current_database()),
    of_table, written_by);
end $$;
