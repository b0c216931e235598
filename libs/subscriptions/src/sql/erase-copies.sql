-- Erases the subscriptions' copies of an event that is erased. They may have been made after the erasure went through their tables.
--
-- Locks: the event, then its copies.
create or replace function runfeed.erase_copies()
returns trigger
language plpgsql
set enable_seqscan = off
as $$
begin
  update runfeed.owed_events set envelope = null, key_name = null, run_id = null, visible_to = '{}'
  where workspace_id = new.workspace_id and seq = new.seq;
  delete from runfeed.dead_letters where workspace_id = new.workspace_id and seq = new.seq;
  return null;
end $$;

create or replace trigger event_erased after update of type on runfeed.events
  for each row when (new.type = 'event.erased') execute function runfeed.erase_copies();
