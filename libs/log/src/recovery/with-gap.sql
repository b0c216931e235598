-- Adds a gap to a log's list, and drops those that retention has passed. Each is [after, end], as in cursor.ts.
create or replace function runfeed.with_gap(gaps jsonb, floor bigint, gap_after bigint, gap_end bigint)
returns jsonb
language sql immutable
as $$
  select coalesce(jsonb_agg(gap order by n), '[]') || jsonb_build_array(jsonb_build_array(gap_after, gap_end))
  from jsonb_array_elements(gaps) with ordinality listed (gap, n) where (gap -> 1)::bigint > floor
$$;
