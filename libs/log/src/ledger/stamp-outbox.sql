-- Moves the oldest outbox rows into one row of the ledger, which gives their events positions. It moves what is there, never
-- "ids above the last", because ids commit out of order. It takes at least one row, and stops before the row that would
-- start past either limit.
--
-- A relay that gives its id has the stamping to itself for 300 ms. Any other then stamps nothing, and is told in standby_ms
-- when to ask again. That only saves work: the lock below keeps the ledger right, whoever stamps.
--
-- While anyone holds an old snapshot, as pg_dump does, the deleted rows stay in the index. So readers begin at
-- outbox_floor, up to which no row exists or can still appear. A writer has its transaction id before it draws an
-- outbox id. So once every transaction up to pending_xact has ended, the ids that were drawn before it began, which reach
-- pending_id, are all committed or void. The head's old versions stay too, so it is scanned as seldom as possible.
--
-- Locks: the ledger's head, so that relays stamp one at a time.
create or replace function runfeed.stamp_outbox(
  max_events int, max_bytes int, relay uuid default null,
  out epoch text, out head bigint, out stamped int, out stamped_bytes bigint, out has_more boolean, out standby_ms int
)
language plpgsql
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set jit = off
as $$
declare
  lease_ms constant int := 300;
  seen record;
  before record;
  is_settled boolean;
  next runfeed.outbox;
  taken bigint[];
  pass runfeed.ledger;
begin
  stamped := 0;
  stamped_bytes := 0;
  has_more := false;
  select h.*, (select case when is_called then last_value else 0 end from runfeed.outbox_id_seq) as drawn,
    exists (select from runfeed.outbox where id > h.outbox_floor) as has_rows
  into seen from runfeed.ledger_head h;
  -- Logical replication copies the tables and not the sequence.
  if seen.drawn < seen.pending_id then
    update runfeed.ledger_head set outbox_floor = 0, pending_id = 0;
    seen.has_rows := true;
  end if;

  standby_ms := least(greatest(lease_ms - date_part('epoch', clock_timestamp() - seen.relay_stamped_at) * 1000, 0), lease_ms + 1);
  -- A stamp of the future was made by another server's clock.
  if seen.relay_id is null or seen.relay_id = relay or standby_ms > lease_ms then standby_ms := 0; end if;

  head := seen.position;
  if seen.has_rows and standby_ms = 0 then
    select ctid as place, * into before from runfeed.ledger_head for no key update;
    -- A transaction of the future is one of the server that a dump came from.
    is_settled := before.pending_xact < pg_snapshot_xmin(pg_current_snapshot()) or before.pending_xact > pg_current_xact_id();

    for next in select * from runfeed.outbox where id > before.outbox_floor order by id loop
      has_more := stamped >= max_events or stamped_bytes >= max_bytes;
      exit when has_more;
      taken := taken || next.id;
      pass.workspace_ids := pass.workspace_ids || next.workspace_ids;
      pass.first_seqs := pass.first_seqs || next.first_seqs;
      pass.last_seqs := pass.last_seqs || next.last_seqs;
      stamped := stamped + next.events;
      stamped_bytes := stamped_bytes + next.bytes;
    end loop;
    head := before.position + stamped;

    if stamped > 0 then
      if is_settled then
        before.outbox_floor := least(before.pending_id, taken[1] - 1);
        before.pending_id := greatest(seen.drawn, before.outbox_floor);
        before.pending_xact := pg_current_xact_id();
      end if;
      with moved as (
        delete from runfeed.outbox where id = any (taken)
      ), entered as (
        insert into runfeed.ledger (last_position, events, bytes, total_bytes, stamped_at, workspace_ids, first_seqs, last_seqs)
        values (head, stamped, stamped_bytes, before.total_bytes + stamped_bytes, clock_timestamp(),
          pass.workspace_ids, pass.first_seqs, pass.last_seqs)
      )
      update runfeed.ledger_head set position = head, total_bytes = before.total_bytes + stamped_bytes,
        outbox_floor = before.outbox_floor, pending_id = before.pending_id, pending_xact = before.pending_xact,
        relay_id = relay, relay_stamped_at = clock_timestamp()
      where ctid = before.place;
    end if;
  end if;

  -- If commits may have been lost, this fails, which takes back the positions.
  epoch := runfeed.current_epoch();
end $$;
