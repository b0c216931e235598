-- Gives the row of a run. PostgreSQL puts this body into the statement that calls it. There "offset 0" keeps the look-up
-- on the primary key, whatever else the statement asks of the run and whatever the statistics say.
--
-- Locks: none.
create or replace function runfeed.find_run(of_run uuid)
returns setof runfeed.runs
language sql stable
as $$
  select * from runfeed.runs where run_id = of_run offset 0
$$;
