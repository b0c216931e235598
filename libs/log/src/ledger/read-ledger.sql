-- Gives the ledger's rows after a position, each with its envelopes joined by line feeds, which JSON never holds raw.
-- Retention removes prefixes, so the envelopes that are left are the last of their span. Gives nothing for another
-- epoch.
--
-- Locks: none.
create or replace function runfeed.read_ledger(of_epoch text, after bigint, max_events int, max_bytes int)
returns table (workspace_id text, first_seq bigint, last_seq bigint, last_position bigint, total_bytes bigint,
  stamped_at timestamptz, envelopes text)
language plpgsql stable
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
as $$
begin
  return query
  select l.workspace_id, l.first_seq, l.last_seq, l.last_position, l.total_bytes, l.stamped_at, (
    select string_agg(e.envelope, e'\n' order by e.seq) from runfeed.events e
    where e.workspace_id = l.workspace_id and e.seq between l.first_seq and l.last_seq
  )
  from (
    select l.*, sum(l.last_seq - l.first_seq + 1) over earlier as events_before, sum(l.bytes) over earlier as bytes_before
    from runfeed.ledger l where l.last_position > after
    window earlier as (order by l.last_position rows between unbounded preceding and 1 preceding)
    order by l.last_position limit max_events
  ) l
  where coalesce(l.events_before < max_events and l.bytes_before < max_bytes, true)
    and of_epoch = (select i.epoch from runfeed.deployment i)
  order by l.last_position;
end $$;
