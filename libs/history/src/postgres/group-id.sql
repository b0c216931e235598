-- Gives the id under which the rollups hold a group, from the text of its fields.
create or replace function runfeed.group_id(fields text)
returns uuid
language sql stable
as $$
  select left(encode(sha256(convert_to(fields, 'UTF8')), 'hex'), 32)::uuid
$$;
