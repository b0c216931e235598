-- Does for runs what keep_event_viewers does for events.
--
-- Locks: only the rows that it writes.
create or replace function runfeed.keep_run_viewers()
returns trigger
language plpgsql
set enable_seqscan = off
as $$
begin
  if old.audience = '' then
    delete from runfeed.run_viewers
    where workspace_id = old.workspace_id and subject = any (old.visible_to) and (started_at, run_id) = (old.started_at, old.run_id);
  end if;
  if new.audience = '' then
    insert into runfeed.run_viewers select distinct new.started_at, new.run_id, new.workspace_id, unnest(new.visible_to);
  end if;
  return null;
end $$;

create or replace trigger viewers_added after insert on runfeed.runs
  for each row when (new.audience = '') execute function runfeed.keep_run_viewers();

create or replace trigger viewers_changed after update of visible_to, started_at on runfeed.runs
  for each row when (old.visible_to <> new.visible_to or old.started_at <> new.started_at)
  execute function runfeed.keep_run_viewers();

create or replace trigger viewers_removed after delete on runfeed.runs
  for each row when (old.audience = '') execute function runfeed.keep_run_viewers();
