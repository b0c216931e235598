-- Stages an event, or an array of them, in the caller's own transaction. It runs with its owner's rights, so that the
-- role runfeed_writer needs no right on any table.
--
-- Locks: none.
create or replace function runfeed.emit(workspace text, body text)
returns void
language plpgsql security definer
set search_path = pg_catalog, pg_temp
as $$
begin
  perform runfeed.stage(workspace, 'event', body::text);
end $$;

create or replace function runfeed.emit(workspace text, body json)
returns void
language plpgsql security definer
set search_path = pg_catalog, pg_temp
as $$
begin
  perform runfeed.stage(workspace, 'event', body::text);
end $$;

create or replace function runfeed.emit(workspace text, body jsonb)
returns void
language plpgsql security definer
set search_path = pg_catalog, pg_temp
as $$
begin
  perform runfeed.stage(workspace, 'event', body::text);
end $$;

do $$
begin
  if to_regrole('runfeed_writer') is not null then
    grant execute on function runfeed.emit(text, text), runfeed.emit(text, json), runfeed.emit(text, jsonb) to runfeed_writer;
  end if;
end $$;
