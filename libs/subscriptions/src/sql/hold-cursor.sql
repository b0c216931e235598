-- Release 1 delivers every row whose state is "active", and knows no consumers, headers, batches, formats, dead letters or
-- newer filters. So an active row that has any of them is stored as "paused" and "held". That release then only scans for it.
--
-- Locks: none.
create or replace function runfeed.hold_cursor()
returns trigger
language plpgsql
as $$
begin
  new.held := new.name is not null or new.headers is not null or new.batch_size > 1 or new.format <> 'envelope'
    or new.max_attempts is not null or new.filter - array['type', 'name', 'source', 'kind', 'query', 'connection', 'status',
      'key', 'run_id', 'thread_id', 'include_unthreaded'] <> '{}';
  if new.held then new.state := 'paused'; end if;
  return new;
end $$;

create or replace trigger hold_cursor before insert or update of state on runfeed.webhooks
  for each row when (new.state = 'active') execute function runfeed.hold_cursor();
