-- Says whether this is certainly the database that gave out the last seq, so that no commit can have been lost.
--
-- The evidence is the one row of the unlogged table "continuity". PostgreSQL keeps such a table through a clean restart.
-- It empties it whenever it replays its WAL: on a replica, in a point-in-time recovery, from a base backup or a disk's
-- snapshot, and after a crash, which looks the same as a snapshot. A dump or a copy of the database does bring the row
-- along, but then it is no longer where it says that it was written.
--
-- The timeline and the system identifier would not do. A base backup and a snapshot change neither, and nor does a dump
-- that is restored on the same server.
--
-- Locks: none.
create or replace function runfeed.is_continuous()
returns boolean
language plpgsql stable
set jit = off
as $$
begin
  -- A standby cannot read an unlogged table, and gives out no seq.
  if pg_is_in_recovery() then return true; end if;
  return exists (select from runfeed.continuity c where c.origin = runfeed.origin_of(c.tableoid, c.xmin));
end $$;
