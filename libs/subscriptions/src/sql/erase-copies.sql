-- Does to the subscriptions' copies of an event what an erasure has done to that event. They may have been made after the erasure
-- went through their tables.
--
-- Locks: the event, then its copies.
create or replace function runfeed.erase_copies()
returns trigger
language plpgsql
set enable_seqscan = off
as $$
begin
  if new.type <> 'event.erased' then
    update runfeed.owed_events set envelope = new.envelope, key_name = new.key_name, visible_to = new.visible_to
    where workspace_id = new.workspace_id and seq = new.seq and envelope is not null;
    update runfeed.dead_letters set envelope = new.envelope, key_name = new.key_name, visible_to = new.visible_to
    where workspace_id = new.workspace_id and seq = new.seq;
    return null;
  end if;
  update runfeed.owed_events set envelope = null, key_name = null, run_id = null, visible_to = '{}'
  where workspace_id = new.workspace_id and seq = new.seq;
  delete from runfeed.dead_letters where workspace_id = new.workspace_id and seq = new.seq;
  return null;
end $$;

create or replace trigger event_erased after update of envelope on runfeed.events
  for each row execute function runfeed.erase_copies();
