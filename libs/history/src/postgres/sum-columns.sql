-- Adds up the rows of a table of numbers, so that {{1,2},{10,20}} gives {11,22}.
create or replace function runfeed.sum_columns(amounts numeric[][])
returns numeric[]
language plpgsql immutable strict
as $$
declare
  sums numeric[];
  line numeric[];
begin
  foreach line slice 1 in array amounts loop
    if sums is null then
      sums := line;
    else
      for n in 1 .. cardinality(line) loop sums[n] := sums[n] + line[n]; end loop;
    end if;
  end loop;
  return sums;
end $$;
