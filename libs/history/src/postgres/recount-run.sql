-- Corrects the rollups and the index of terms when a finished run changes: a seal adds to its measures and labels, and an
-- erasure takes a subject off it. The lock on the watermark orders this with a fold, as in forget_runs. A term that no longer
-- holds stays, since a search checks each run that it finds.
--
-- Locks: the run, then its workspace's watermark.
create or replace function runfeed.recount_run()
returns trigger
language plpgsql
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set jit = off
as $$
declare
  watermark bigint;
  run runfeed.runs;
  sign int;
begin
  insert into runfeed.watermarks (workspace_id)
  select workspace_id from runfeed.logs where workspace_id = new.workspace_id on conflict do nothing;
  select seq into watermark from runfeed.watermarks where workspace_id = new.workspace_id for no key update;
  if watermark is null or new.seq > watermark then return null; end if;

  foreach sign in array '{-1,1}'::int[] loop
    run := case sign when 1 then new else old end;
    perform runfeed.count_runs(sign, array[(run.workspace_id, run.seq, run.ended_at, run.duration_ms, run.rows, run.measures,
      run.status, run.will_retry, run.type, run.source, run.kind, run.connection_name, run.code, run.name, run.query, run.cause,
      run.key_name, run.visible_to)::runfeed.counted_run]);
  end loop;
  update runfeed.run_terms set terms = terms || runfeed.term('subject=' || new.key_name) || array(
    select unnest(array[runfeed.term(label), runfeed.second_term(label)]) from (
      select 'label.' || key || '=' || value from jsonb_each_text(runfeed.parse_json(new.labels))
      where value is distinct from runfeed.parse_json(old.labels) ->> key
    ) changed (label))
  where run_id = new.run_id;
  return null;
end $$;

create or replace trigger recount_run after update of measures, labels, visible_to, key_name on runfeed.runs
  for each row when (old.ended_at is not null) execute function runfeed.recount_run();
