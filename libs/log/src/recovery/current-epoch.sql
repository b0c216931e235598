-- Gives the epoch, which changes with each recovery. Whatever gives out a seq or a position, or judges a cursor, calls
-- this. If commits may have been lost it fails with RF003, and the caller's pool runs recover_log and tries again.
--
-- Locks: none.
create or replace function runfeed.current_epoch()
returns text
language plpgsql stable
set jit = off
as $$
begin
  if not runfeed.is_continuous() then
    raise sqlstate 'RF003' using message = 'PostgreSQL may have lost commits, and the log is not recovered yet.';
  end if;
  return (select epoch from runfeed.deployment);
end $$;
