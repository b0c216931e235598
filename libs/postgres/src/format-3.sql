-- Does nothing. Every transaction of a running process calls it, and the migration that starts the next format drops it.
-- A process that `migrate` could not see is then unable to read or write, and stops.
--
-- Locks: none.
create or replace function runfeed.format_3()
returns void
language plpgsql
as $$
begin
end $$;
