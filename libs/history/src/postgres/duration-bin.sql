-- Durations are counted in bins that are each 3.5% wider than the last, so a bin's middle is within 1.8% of all its values,
-- and counts from any times and groups can be added up. The lowest bin is for 0, and the highest for no duration.
create or replace function runfeed.duration_bin(duration_ms float8)
returns smallint
language sql immutable
as $$
  select case when duration_ms is null then 32767 when duration_ms = 0 then -32768
    else ceil(ln(duration_ms) / ln(1.035::float8)) end::smallint
$$;
