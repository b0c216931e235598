-- Fails the transaction of an edit, because what the edit was made from has changed. The core then reads that again.
--
-- Locks: none.
create or replace function runfeed.overtaken()
returns void
language plpgsql
as $$
begin
  raise exception 'Another change came first, so Runfeed makes this one again' using errcode = 'RF004';
end $$;
