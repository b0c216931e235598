-- Reads the drafts that append takes from a JSON array. A column that an object leaves out is null, so a process that
-- does not know a newer column yet goes on working.
--
-- Locks: none. Call it in the arguments of the function that locks, so that no writer waits for the parsing.
create or replace function runfeed.drafts_of(objects json)
returns runfeed.draft[]
language plpgsql stable
as $$
begin
  return array(select draft from json_populate_recordset(null::runfeed.draft, objects) draft);
end $$;
