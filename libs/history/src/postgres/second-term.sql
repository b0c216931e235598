-- Gives a second key for a text that may be one of millions, from other bits of the same hash. Both keys together
-- tell 2^30 texts apart, and add only 2^10 keys to the index.
create or replace function runfeed.second_term(value text)
returns int
language sql immutable
as $$
  select -1 - ((hashtext(value collate "C") >> 20) & 1023)
$$;
