-- Stages a run, or an array of them, as emit stages events.
--
-- Locks: none.
create or replace function runfeed.record_run(workspace text, body text)
returns void
language plpgsql security definer
set search_path = pg_catalog, pg_temp
as $$
begin
  perform runfeed.stage(workspace, 'run', body::text);
end $$;

create or replace function runfeed.record_run(workspace text, body json)
returns void
language plpgsql security definer
set search_path = pg_catalog, pg_temp
as $$
begin
  perform runfeed.stage(workspace, 'run', body::text);
end $$;

create or replace function runfeed.record_run(workspace text, body jsonb)
returns void
language plpgsql security definer
set search_path = pg_catalog, pg_temp
as $$
begin
  perform runfeed.stage(workspace, 'run', body::text);
end $$;

do $$
begin
  if to_regrole('runfeed_writer') is not null then
    grant execute on function runfeed.record_run(text, text), runfeed.record_run(text, json), runfeed.record_run(text, jsonb) to runfeed_writer;
  end if;
end $$;
