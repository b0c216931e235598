-- Moves the oldest outbox rows into the ledger, which gives their events positions. It moves what is there, never "ids
-- above the last", because ids commit out of order. It takes at least one row, and stops before the row that would
-- start past either limit.
--
-- While anyone holds an old snapshot, as pg_dump does, the deleted rows stay in the index. So readers begin at
-- outbox_floor, up to which no row exists or can still appear. A writer has its transaction id before it draws an
-- outbox id. So once every transaction up to pending_xact has ended, the ids that were drawn before it began, which reach
-- pending_id, are all committed or void. The head's old versions stay too, so it is scanned as seldom as possible.
--
-- Locks: the ledger's head, so that relays stamp one at a time.
create or replace function runfeed.stamp_outbox(
  max_events int, max_bytes int, out epoch text, out stamped bigint, out head bigint
)
language plpgsql
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
as $$
declare
  before record;
  drawn bigint;
  done bigint;
  is_settled boolean;
begin
  stamped := 0;
  select ctid as place, * into before from runfeed.ledger_head;
  select case when is_called then last_value else 0 end into drawn from runfeed.outbox_id_seq;
  -- Logical replication copies the tables and not the sequence.
  if drawn < before.pending_id then
    update runfeed.ledger_head set outbox_floor = 0, pending_id = 0;
    before.outbox_floor := 0;
  end if;

  if exists (select from runfeed.outbox where id > before.outbox_floor) then
    select ctid as place, * into before from runfeed.ledger_head for no key update;
    done := before.outbox_floor;
    -- A transaction of the future is one of the server that a dump came from.
    is_settled := before.pending_xact < pg_snapshot_xmin(pg_current_snapshot()) or before.pending_xact > pg_current_xact_id();
    if is_settled then
      done := least(before.pending_id, (select id - 1 from runfeed.outbox where id > done order by id limit 1));
      before.pending_id := greatest(drawn, done);
      before.pending_xact := pg_current_xact_id();
    end if;

    -- With no join, there is no order of tables for a plan to get wrong.
    with moved as (
      delete from runfeed.outbox where id = any (array(
        select id from (
          select id, sum(last_seq - first_seq + 1) over earlier as events_before, sum(bytes) over earlier as bytes_before
          from (select * from runfeed.outbox where id > done order by id limit max_events) oldest
          window earlier as (order by id rows between unbounded preceding and 1 preceding)
        ) pending
        where coalesce(events_before < max_events and bytes_before < max_bytes, true)
      ))
      returning *
    ), entered as (
      insert into runfeed.ledger (last_position, workspace_id, first_seq, last_seq, bytes, total_bytes, stamped_at)
      select before.position + sum(last_seq - first_seq + 1) over (order by id), workspace_id, first_seq, last_seq, bytes,
        before.total_bytes + sum(bytes) over (order by id), clock_timestamp()
      from moved
      returning last_position, total_bytes
    ), advanced as (
      update runfeed.ledger_head h set position = last.last_position, total_bytes = last.total_bytes,
        outbox_floor = done, pending_id = before.pending_id, pending_xact = before.pending_xact
      from (select * from entered order by last_position desc limit 1) last
      where h.ctid = before.place
      returning h.position
    )
    select coalesce(max(position) - before.position, 0), max(position) into stamped, head from advanced;
  end if;

  -- If commits may have been lost, this fails, which takes back the positions.
  select runfeed.current_epoch(), coalesce(head, (select position from runfeed.ledger_head)) into epoch, head;
end $$;
