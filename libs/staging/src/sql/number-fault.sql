-- Says what is wrong with a number, or gives null.
create or replace function runfeed.number_fault(rule text, given text)
returns text
language plpgsql
as $$
begin
  if rule in ('id', 'measure') then
    return case when abs(given::float8) <= 9007199254740991 then null
      when rule = 'id' then 'Too large to be exact as a number. Send it as a string.'
      else 'Must lie between -9007199254740991 and 9007199254740991.' end;
  end if;
  return case
    when rule = 'timeout' and given::float8 not between 0.1 and 86400 then 'Must lie between 0.1 and 86400.'
    when rule = 'ordinal' and given::float8 < 1 then 'Must be at least 1.'
    when given::float8 < 0 then 'Must not be negative.'
    when rule in ('count', 'ordinal') and given::float8 <> trunc(given::float8) then 'Must be a whole number.'
    when rule in ('count', 'ordinal') and given::float8 > 9007199254740991 then 'Must be at most 9007199254740991.'
  end;
exception when numeric_value_out_of_range then
  return 'Out of range. Send a number that fits a 64-bit float.';
end $$;
