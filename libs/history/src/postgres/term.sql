-- Gives the key under which the index of terms holds a text.
--
-- A GIN index never removes a key, so one that held every trace id and order number would grow for ever. Hashed, there are
-- at most 2^20 keys. A search checks each run that it finds, so two texts with one key cost only time.
create or replace function runfeed.term(value text)
returns int
language sql immutable
as $$
  select hashtext(value collate "C") & 1048575
$$;
