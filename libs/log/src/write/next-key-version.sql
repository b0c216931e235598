-- Numbers a change to keys or limits. The row's lock makes such changes commit in the order of their numbers, so a poll
-- for "version > n" misses none.
--
-- Locks: the deployment's row. Take it last, so that whoever holds it waits for nothing.
create or replace function runfeed.next_key_version()
returns bigint
language sql
as $$
  update runfeed.deployment set key_version = key_version + 1 returning key_version
$$;
