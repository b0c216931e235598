-- Moves one batch of the runs that release 1 stored in "runs" itself to history, newest first, and gives their number. Once
-- none is left, it returns that table's disk. It goes on from where the last call stopped, whichever process made that.
--
-- Locks: the table "runs" itself, which commits do not need, then what partition_for and move_runs lock.
create or replace function runfeed.convert_runs(max_runs int, span interval)
returns int
language plpgsql
security definer
set search_path = pg_catalog, pg_temp
set enable_seqscan = off
set jit = off
set lock_timeout = '100ms'
as $$
declare
  batch record;
  moved int := 0;
  oldest uuid;
begin
  if pg_relation_size('runfeed.runs') = 0 then return 0; end if;
  lock table only runfeed.runs in exclusive mode;
  for batch in
    select array_agg(run_id order by run_id) as ids, max(updated_at) as written_at, slot is null as is_kept
    from (
      select run_id, updated_at, case when status <> 'running' and audience is distinct from '' and not exists (
        select from runfeed.limits l where l.workspace_id = r.workspace_id and run_retention_seconds is not null
      ) then date_bin(span, updated_at, 'epoch') end as slot
      from only runfeed.runs r where run_id <= (select next_run_id from runfeed.run_conversion) order by run_id desc limit max_runs
    ) next group by slot order by slot desc
  loop
    moved := moved + runfeed.move_runs('runfeed.runs', batch.ids,
      case when batch.is_kept then 0 else runfeed.partition_for(batch.written_at, span) end);
    oldest := least(oldest, batch.ids[1]);
  end loop;

  update runfeed.run_conversion set converted = converted + moved,
    next_run_id = coalesce(oldest, 'ffffffff-ffff-ffff-ffff-ffffffffffff');
  if moved = 0 and not exists (select from only runfeed.runs) then truncate only runfeed.runs; end if;
  return moved;
end $$;
