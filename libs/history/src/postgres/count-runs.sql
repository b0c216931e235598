-- Adds finished runs to the rollups, or with the sign -1 takes them out.
--
-- A run is counted by the minute, hour and day of its end, in each of two cubes: "what" by its name, code and the like, and
-- "who" by its key and viewers.
--
-- A workspace has at most 2,000 groups a day in each cube. Further ones share an "overflow" row, which only knows their
-- status. A day that has such a row admits no new group, so a run is always taken out of the row that it was added to.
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
  with binned as materialized (
    select *, date_bin('1 minute', ended_at, 'epoch') as minute, runfeed.duration_bin(duration_ms) as bin from unnest(runs)
  ), minutes as materialized (
    select workspace_id, 'what' as cube, minute, status, type, name, source, kind, query, connection_name, code,
      null as key_name, null::text[] as visible_to, array_agg(bin) as bins
    from binned group by workspace_id, minute, status, type, name, source, kind, query, connection_name, code
    union all
    select workspace_id, 'who', minute, status, null, null, null, null, null, null, null, key_name, visible_to, array_agg(bin)
    from binned group by workspace_id, minute, status, key_name, visible_to
  ), named as materialized (
    select *, date_bin('1 day', minute, 'epoch') as day,
      left(encode(sha256(convert_to((status, type, name, source, kind, query, connection_name, code, key_name, visible_to)::text,
        'UTF8')), 'hex'), 32)::uuid as id
    from minutes
  ), groups as materialized (
    select workspace_id, cube, day, id, size, exists (
      select from runfeed.rollups r where (r.workspace_id, r.cube, r.span, r.start, r.id) = (g.workspace_id, g.cube, 86400, g.day, g.id)
      offset 0
    ) as is_known
    from (select workspace_id, cube, day, id, sum(cardinality(bins)) as size from named group by workspace_id, cube, day, id) g
  ), newcomers as (
    select workspace_id, cube, day, array_agg(id order by size desc) as ids from groups where not is_known group by workspace_id, cube, day
  ), overflowing as materialized (
    select workspace_id, cube, day, unnest(ids[room + 1:]) as id from newcomers n, lateral (
      select case when sign < 0 or bool_or(overflow) then 0 else greatest(0, 2000 - count(*))::int end as room
      from runfeed.rollups r where (r.workspace_id, r.cube, r.span, r.start) = (n.workspace_id, n.cube, 86400, n.day)
    ) taken
  ), marked as (
    select *, (workspace_id, cube, day, id) in (select * from overflowing) as overflow from named
  ), parts as (
    select workspace_id, cube, minute, id, false as overflow, status, type, name, source, kind, query, connection_name, code,
      key_name, visible_to, bins
    from marked where not overflow
    union all
    select workspace_id, cube, minute, left(encode(sha256(convert_to(status, 'UTF8')), 'hex'), 32)::uuid, true, status,
      null, null, null, null, null, null, null, null, null, bins
    from marked where overflow
  ), written as (
    insert into runfeed.rollups as r (workspace_id, cube, span, start, id, overflow, status, type, name, source, kind, query,
      connection_name, code, key_name, visible_to, count, bins, counts)
    select workspace_id, cube, span, start, id, overflow, status, type, name, source, kind, query,
      connection_name, code, key_name, visible_to, sign * cardinality(all_bins), sketch.*
    from (
      select workspace_id, cube, span, date_bin(span * interval '1 second', minute, 'epoch') as start, id, overflow, status,
        type, name, source, kind, query, connection_name, code, key_name, visible_to,
        string_to_array(string_agg(array_to_string(bins, ','), ','), ',')::smallint[] as all_bins
      from parts, unnest('{60,3600,86400}'::int[]) span
      group by 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16
    ) spans, lateral (
      select array_agg(bin), array_agg(n) from (select bin, sign * count(*)::int as n from (select unnest(all_bins) as bin) b group by bin) s
    ) sketch
    on conflict (workspace_id, cube, span, start, id) do update set count = r.count + excluded.count, (bins, counts) = (
      select coalesce(array_agg(bin), '{}'), coalesce(array_agg(n), '{}') from (
        select bin, sum(n)::int as n from (select unnest(r.bins || excluded.bins) as bin, unnest(r.counts || excluded.counts) as n) b
        group by bin having sum(n) <> 0
      ) s)
    returning r.ctid as tid, r.count
  )
  select array(select tid from written where count = 0) into emptied;
  delete from runfeed.rollups where ctid = any (emptied);
end $$;
