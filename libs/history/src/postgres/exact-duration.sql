-- Gives a duration as the decimal that its writer sent, to nine places. A direct cast would keep only 15 digits.
create or replace function runfeed.exact_duration(duration_ms float8)
returns numeric
language sql stable
as $$
  select round(duration_ms::text::numeric, 9)
$$;
