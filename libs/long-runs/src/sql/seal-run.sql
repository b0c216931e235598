-- Appends a revision and its seal, and ends the job, if the run still holds exactly what was translated. Steps are
-- written under the head's lock and frames under the long run's. This holds both, so each such write comes either
-- before the check, or after the job is gone, and then makes a new job. "drafts" and "bodies" hold one batch each, as
-- append takes them. Gives "sealed", "unchanged", or "moved" if the run has changed meanwhile.
--
-- Locks: the head, the long run, its job, the workspace's limits.
create or replace function runfeed.seal_run(
  workspace text, of_run uuid, next_revision int, translated jsonb, drafts text[], bodies text[]
)
returns text
language plpgsql
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
set lock_timeout = '250ms'
as $$
declare
  run runfeed.long_runs;
  head bigint;
begin
  if runfeed.lock_head(workspace) then run := runfeed.lock_long_run(of_run); end if;
  if run.run_id is not null then
    if run.revision <> next_revision - 1 or translated <> jsonb_build_object(
      'max_seq', run.native_max_seq,
      'frames', run.native_count,
      'steps_hash', (
        select encode(sha256(coalesce(string_agg(digest, '' order by index), '')), 'hex')
        from runfeed.run_steps where run_id = of_run)
    ) then
      return 'moved';
    end if;
  end if;
  perform runfeed.delete_job(of_run);
  if run.run_id is null or run.sealed_watermark = translated then return 'unchanged'; end if;

  select head_seq into head from runfeed.logs where workspace_id = workspace;
  for batch in 1 .. cardinality(drafts) loop
    perform runfeed.append(array[workspace], runfeed.drafts_of(drafts[batch]), bodies[batch], null, true);
  end loop;
  -- The first seal follows from writes that were counted. A later one repeats all of it for one small write.
  if next_revision > 1 then
    perform runfeed.charge_writes(workspace, (select head_seq - head from runfeed.logs where workspace_id = workspace));
  end if;
  delete from runfeed.canonical_events where run_id = of_run;
  with copied as (
    insert into runfeed.canonical_events
    select of_run, seq, envelope from runfeed.events where workspace_id = workspace and seq > head and type = 'canonical'
    returning octet_length(envelope) as bytes
  )
  update runfeed.long_runs set revision = next_revision, sealed_watermark = translated,
    canonical_bytes = (select coalesce(sum(bytes), 0) from copied),
    seal = (select envelope from runfeed.events where workspace_id = workspace and seq > head order by seq desc limit 1)
  where run_id = of_run;
  return 'sealed';
end $$;
