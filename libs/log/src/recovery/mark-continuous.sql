-- Writes the row that is_continuous looks for.
--
-- Locks: that row.
create or replace function runfeed.mark_continuous()
returns void
language plpgsql
as $$
begin
  insert into runfeed.continuity (origin) values ('') on conflict (singleton) do update set origin = '';
  -- The row is now this transaction's, and stays so through a second change.
  update runfeed.continuity c set origin = runfeed.origin_of(c.tableoid, c.xmin);
end $$;

do $$
begin
  -- The migration that makes the table leaves this row unfinished, since it cannot call a function.
  perform runfeed.mark_continuous() from runfeed.continuity where origin = '';
end $$;
