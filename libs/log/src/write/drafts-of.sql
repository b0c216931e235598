-- Reads the drafts that append takes. The text is a list of items, separated by ")" and a line feed. The first item is the
-- number of columns that the writer knows. Each later one is a row literal without its closing bracket.
--
-- Any further columns are filled with null, so a process that does not know a newer column yet goes on working.
--
-- Locks: none. Call it in the arguments of the function that locks, so that no writer waits for the parsing.
create or replace function runfeed.drafts_of(lines text)
returns runfeed.draft[]
language plpgsql stable
as $$
declare
  ending text := repeat(',', (select relnatts from pg_class where oid = 'runfeed.draft'::regclass) - split_part(left(lines, 8), ')', 1)::int) || ')';
begin
  return array(select (line || ending)::runfeed.draft from (select string_to_table(lines collate "C", e')\n') offset 1) given (line));
end $$;
