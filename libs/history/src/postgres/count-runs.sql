-- Adds finished runs to the rollups, or with the sign -1 takes them out.
--
-- A run is counted by the minute, hour and day of its end, in each of several cubes. Every cube groups by the fields that
-- have few values. plan.ts lists what else each one knows. Names, causes and subjects may have very many values, so each is
-- kept out of the cubes that can answer without it. The cube of subjects and names has the most groups, and a minute would seldom
-- give one of them two runs. So it is counted by the quarter of an hour and the day.
--
-- A workspace has at most 2,000 groups a day in a cube, or 20,000 in one that knows who. Further ones go to the cube's
-- "overflow", which only knows their status. A day that has overflowed admits no new group, so a run is always taken out of
-- the row that it was added to.
--
-- Locks: the caller holds the workspaces' watermarks.
create or replace function runfeed.count_runs(sign int, runs runfeed.counted_run[])
returns void
language plpgsql
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set enable_mergejoin = off
set jit = off
set work_mem = '32MB'
as $$
declare
  emptied tid[];
begin
  with measured as (
    select *, null::text[] as measure_names, null::numeric[] as amounts from unnest(runs) where measures is null
    union all
    select * from unnest(runs), lateral (
      select array_agg(key), array_agg(sign * round(value::numeric, 9)) from jsonb_each(measures::jsonb)) m
    where measures is not null
  ), minutes as materialized (
    select workspace_id, date_bin('1 minute', ended_at, 'epoch') as minute, status, will_retry is true as will_retry, type, source,
      kind, connection_name, code, name, query, cause, key_name, visible_to, measure_names, count(*) as size,
      string_agg(runfeed.duration_bin(duration_ms)::text, ',') as bins, coalesce(sum(rows), 0) as rows,
      coalesce(sum(runfeed.exact_duration(duration_ms)), 0) as duration_ms,
      runfeed.sum_columns(array_agg(amounts) filter (where amounts is not null)) as measure_sums
    from measured group by 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  ), cubed as materialized (
    -- A group's fields travel as one text, which is far cheaper to group by. Its measures are only their names.
    select workspace_id, cube, minute, date_bin('1 day', minute, 'epoch') as day, status, size, bins, rows, duration_ms, measure_sums,
      (null, null, null, null, null, measure_names::text, status, will_retry, type, source, kind, connection_name, code,
        case when has_what then name end, case when has_what then query end, case when has_why then cause end,
        case when has_who then key_name end, case when has_who then visible_to end)::text collate "C" as fields
    from minutes, (values
      ('all', false, false, false), ('what', false, true, false), ('why', false, false, true),
      ('who', true, false, false), ('who what', true, true, false), ('who why', true, false, true)
    ) cubes (cube, has_who, has_what, has_why)
    where status = 'error' or not has_why
  ), groups as materialized (
    select workspace_id, cube, day, fields, size, exists (
      select from runfeed.rollups r
      where (r.workspace_id, r.cube, r.span, r.start, r.id) = (g.workspace_id, g.cube, 86400, g.day, runfeed.group_id(fields)) offset 0
    ) as is_known
    from (select workspace_id, cube, day, fields, sum(size) as size from cubed group by workspace_id, cube, day, fields) g
  ), newcomers as (
    select workspace_id, cube, day, array_agg(fields order by size desc) as largest_first from groups where not is_known
    group by workspace_id, cube, day
  ), overflowing as materialized (
    select workspace_id, cube, day, unnest(largest_first[room + 1:]) as fields from newcomers n, lateral (
      select case when sign < 0 or exists (
        select from runfeed.rollups r where (r.workspace_id, r.cube, r.span, r.start) = (n.workspace_id, n.cube || ' overflow', 86400, n.day)
        offset 0
      ) then 0 else (
        select greatest(0, case when n.cube ^@ 'who' then 20000 else 2000 end - count(*))::int
        from runfeed.rollups r where (r.workspace_id, r.cube, r.span, r.start) = (n.workspace_id, n.cube, 86400, n.day)
      ) end as room
      offset 0
    ) taken
  ), parts as (
    select workspace_id, cube || case when overflow then ' overflow' else '' end as cube, minute, size, bins, rows, duration_ms,
      case when overflow then '(,,,,,,' || status || ',,,,,,,,,,,)' else fields end as fields,
      case when not overflow then measure_sums end as measure_sums,
      unnest(case cube when 'who what' then '{900,86400}' else '{60,3600,86400}' end::int[]) as span
    from (select *, (workspace_id, cube, day, fields) in (select * from overflowing) as overflow from cubed offset 0) marked
  ), spans as materialized (
    select workspace_id, cube, span, date_bin(span * interval '1 second', minute, 'epoch') as start, fields,
      sum(size) as size, sum(rows) as rows, sum(duration_ms) as duration_ms, string_agg(bins, ',') collate "C" as all_bins,
      runfeed.sum_columns(array_agg(measure_sums) filter (where measure_sums is not null)) as measure_sums
    from parts group by 1, 2, 3, 4, 5
  ), sketches as (
    -- A group's minute, hour and day mostly get the same runs, so those are binned once.
    select all_bins, sketch.* from (select distinct all_bins from spans) lists, lateral (
      select array_agg(bin) as bins, array_agg(n) as counts from (
        select bin, sign * count(*)::int as n from (select unnest(string_to_array(all_bins, ',')::smallint[]) as bin) b group by bin) s
    ) sketch
  ), written as (
    insert into runfeed.rollups as r (workspace_id, cube, span, start, id, status, will_retry, type, source, kind, connection_name,
      code, measure_names, name, query, cause, key_name, visible_to, count, rows, duration_ms, measure_sums, bins, counts)
    select workspace_id, cube, span, start, runfeed.group_id(fields), (g).status, (g).will_retry, (g).type, (g).source, (g).kind,
      (g).connection_name, (g).code, (g).measures::text[], (g).name, (g).query, (g).cause, (g).key_name, (g).visible_to,
      sign * size, sign * rows, sign * duration_ms, measure_sums, bins, counts
    -- Every row has a match. A full join cannot become a nested loop, whatever the planner expects.
    from (select *, fields::runfeed.counted_run as g from spans full join sketches using (all_bins) offset 0) sketched
    on conflict (workspace_id, cube, span, start, id) do update set count = r.count + excluded.count,
      rows = r.rows + excluded.rows, duration_ms = r.duration_ms + excluded.duration_ms,
      measure_sums = case when r.measure_sums is not null then runfeed.sum_columns(array[r.measure_sums, excluded.measure_sums]) end,
      (bins, counts) = (
        select coalesce(array_agg(bin), '{}'), coalesce(array_agg(n), '{}') from (
          select bin, sum(n)::int as n from (select unnest(r.bins || excluded.bins) as bin, unnest(r.counts || excluded.counts) as n) b
          group by bin having sum(n) <> 0
        ) s)
    returning r.ctid as tid, r.count
  )
  select array(select tid from written where count = 0) into emptied;
  delete from runfeed.rollups where ctid = any (emptied);
end $$;
