-- Takes deleted runs out of the rollups and the index of terms. Only those up to a workspace's watermark are in them. The
-- lock on the watermark decides whether a fold comes before this, and adds the runs, or after it.
--
-- Locks: the runs, then their workspaces' watermarks, in the order of their ids.
create or replace function runfeed.forget_runs()
returns trigger
language plpgsql
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
as $$
declare
  workspaces text[] := array(select distinct workspace_id from gone where ended_at is not null order by 1);
  watermarks jsonb;
  folded runfeed.counted_run[];
begin
  if cardinality(workspaces) = 0 then return null; end if;
  insert into runfeed.watermarks (workspace_id)
  select id from unnest(workspaces) id where exists (select from runfeed.logs where workspace_id = id offset 0) on conflict do nothing;
  select jsonb_object_agg(id, seq) into watermarks
  from unnest(workspaces) id, lateral (select seq from runfeed.watermarks where workspace_id = id for no key update) locked;

  folded := array(
    select (workspace_id, seq, ended_at, duration_ms, rows, measures, status, will_retry, type, source, kind, connection_name,
        code, name, query, cause, key_name, visible_to)::runfeed.counted_run
    from gone where ended_at is not null and seq <= (watermarks ->> workspace_id)::bigint);
  if cardinality(folded) > 0 then perform runfeed.count_runs(-1, folded); end if;
  delete from runfeed.run_terms where run_id = any (array(select run_id from gone));
  return null;
end $$;

create or replace trigger forget_runs after delete on runfeed.runs
  referencing old table as gone for each statement execute function runfeed.forget_runs();
