-- Takes one step towards dropping the oldest partition whose runs are all due. It first moves out the runs of workspaces that
-- have been given a retention of their own since. Gives the estimated number of runs that it dropped, 0 after a step that
-- dropped none, or null if no partition is due.
--
-- Locks: the partition, then the long runs of its runs. Reads wait only for the drop itself, which gives way soon.
create or replace function runfeed.expire_partition(retention interval, max_runs int)
returns bigint
language plpgsql
security definer
set search_path = pg_catalog, pg_temp
set enable_seqscan = off
set jit = off
set lock_timeout = '2s'
as $$
declare
  due int;
  partition regclass;
  kept uuid[];
  estimate bigint;
begin
  select id into due from runfeed.run_partitions where not newest and not dropped and ends_at < now() - retention
  order by ends_at limit 1 for no key update skip locked;
  if not found then return null; end if;
  partition := format('runfeed.%I', 'runs_' || due);
  -- Waiting for this lock holds up nobody, and makes autovacuum give way.
  execute format('lock table %s in share update exclusive mode', partition);
  perform set_config('lock_timeout', '100ms', true);
  execute format('lock table %s in exclusive mode', partition);

  execute format(
    'select array(select run_id from runfeed.limits l,
       lateral (select run_id from %s where workspace_id = l.workspace_id limit $1) own
     where run_retention_seconds is not null limit $1)', partition) into kept using max_runs;
  if cardinality(kept) > 0 then
    perform runfeed.move_runs(partition, kept, 0);
    return 0;
  end if;

  -- A drop fires no trigger, so this does what runs_deleted would.
  execute format(
    'update runfeed.long_runs l set dropped = true
     where run_id between (select run_id from %1$s order by run_id limit 1) and (select run_id from %1$s order by run_id desc limit 1)
       and exists (select from %1$s r where r.run_id = l.run_id offset 0)', partition);
  select greatest(reltuples, 0) into estimate from pg_class where oid = partition;
  execute format('drop table %s', partition);
  update runfeed.run_partitions set dropped = true where id = due;
  return estimate;
end $$;
