-- Counts a log's events after one seq and up to another, leaving out its gaps.
create or replace function runfeed.count_events(after bigint, through bigint, gaps jsonb)
returns bigint
language sql immutable
as $$
  select through - after - coalesce(sum(greatest(least((gap -> 1)::bigint, through) - greatest((gap -> 0)::bigint, after), 0)), 0)::bigint
  from jsonb_array_elements(gaps) gap
$$;
