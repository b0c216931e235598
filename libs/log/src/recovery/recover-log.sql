-- Lets the logs go on after PostgreSQL may have lost commits. Gives false if there was nothing to do.
--
-- Clients may hold numbers that the database has forgotten. So every head jumps to the present time in microseconds. No
-- log grows that fast, which puts it past every number ever given out, even after a second restore from one backup. Each
-- log records the jump as a gap, and gets the event log.recovered. The new epoch hides what Redis and the processes have
-- cached. A feature with state of its own to reset has a trigger on deployment.start_seq.
--
-- Locks: the heads, the ledger's head and floor, the workspaces, the deployment's row.
create or replace function runfeed.recover_log()
returns boolean
language plpgsql
set jit = off
as $$
declare
  start bigint;
  kept_position bigint;
  highest bigint;
  batch record;
begin
  perform pg_advisory_xact_lock(hashtext('runfeed.recover'));
  if runfeed.is_continuous() then return false; end if;
  -- pg_restore adds this constraint last. Until then, rows and triggers may still be missing.
  if not exists (select from pg_constraint where conname = 'workspace_limits_workspace_id_fkey' and connamespace = 'runfeed'::regnamespace) then
    raise object_not_in_prerequisite_state using message = 'The database is still being restored.';
  end if;

  perform from runfeed.heads order by workspace_id for no key update;
  select position into kept_position from runfeed.ledger_head for no key update;
  select greatest(max(head_seq), kept_position) into highest from runfeed.heads;
  start := (extract(epoch from clock_timestamp()) * 1e6)::bigint;
  -- This server's clock is behind that of the last jump, so only a wide margin is left to rely on.
  if start < highest + 1000 then start := highest + 1000000000; end if;

  update runfeed.ledger_head set position = start;
  update runfeed.ledger_floor set gaps = runfeed.with_gap(gaps, position, kept_position, start);
  update runfeed.workspaces w set gaps = runfeed.with_gap(gaps, floor_seq, h.head_seq, start)
  from runfeed.heads h where h.workspace_id = w.id;
  update runfeed.heads set head_seq = start;
  -- A workspace that was lost may be made again, and its old cursors are still about. So new ones begin here too.
  update runfeed.deployment set start_seq = start, recovered_at = now(), epoch = split_part(epoch, '-', 1) || '-' || to_hex(start);
  perform runfeed.mark_continuous();

  for batch in
    select array_agg(id order by id) as ids,
      array_agg(json_populate_record(null::runfeed.draft, json_build_object('request', 0, 'id', gen_random_uuid(),
        'workspace_id', id, 'type', 'log.recovered', 'visible_to', json_build_array())) order by id) as drafts,
      string_agg(format('"workspace_id":%s,"actor":"_system/runfeed","visible_to":[],"type":"log.recovered","data":{"kept_through_seq":%s%s}}',
        to_json(id), gaps -> -1 -> 0, case id when '_system' then ',"kept_through_position":' || kept_position end), e'\n' order by id) as bodies
    from (select id, gaps, row_number() over () as n from runfeed.workspaces join runfeed.heads on workspace_id = id) logs
    group by n / 256
  loop
    perform runfeed.append(batch.ids, batch.drafts, batch.bodies, null, true);
  end loop;
  return true;
end $$;
