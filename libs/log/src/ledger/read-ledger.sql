-- Gives the ledger's rows after a position, with their events. It gives at least one, and stops before the row that would
-- start past either limit. It gives nothing for another epoch.
--
-- "spans" holds the row's three arrays. In "envelopes", U+001E separates the spans and a line feed separates a span's
-- envelopes, as JSON holds neither raw. Retention removes prefixes, so the envelopes that are left are the last of their span.
--
-- A span of over 1 MiB comes without its envelopes, because every other workspace's events would wait while it is copied to
-- Redis. Its readers fetch it from PostgreSQL, a piece at a time.
--
-- It is volatile, so that it sees what stamp_outbox has done in the same statement.
--
-- Locks: none.
create or replace function runfeed.read_ledger(of_epoch text, after bigint, max_events int, max_bytes int)
returns table (last_position bigint, events int, total_bytes bigint, stamped_ms bigint, spans json, envelopes text)
language plpgsql
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set jit = off
as $$
declare
  max_span_bytes constant int := 1024 * 1024;
  bytes_read bigint;
begin
  loop
    select l.last_position, l.events, l.total_bytes, l.bytes, date_part('epoch', l.stamped_at) * 1000,
      json_build_array(l.workspace_ids, l.first_seqs, l.last_seqs),
      array_to_string(array(
        select case when l.bytes > max_span_bytes and max_span_bytes < (
          select sum(octet_length(e.envelope)) from runfeed.events e
          where e.workspace_id = span.workspace_id and e.seq between span.first_seq and span.last_seq
        ) then '' else array_to_string(array(
          select e.envelope from runfeed.events e
          where e.workspace_id = span.workspace_id and e.seq between span.first_seq and span.last_seq order by e.seq
        ), e'\n') end
        from (select unnest(l.workspace_ids), unnest(l.first_seqs), unnest(l.last_seqs)) span (workspace_id, first_seq, last_seq)
      ), e'\x1e')
    into last_position, events, total_bytes, bytes_read, stamped_ms, spans, envelopes
    from runfeed.ledger l where l.last_position > after and of_epoch = (select d.epoch from runfeed.deployment d)
    order by l.last_position limit 1;
    exit when not found;
    return next;
    after := last_position;
    max_events := max_events - events;
    max_bytes := max_bytes - bytes_read;
    exit when max_events <= 0 or max_bytes <= 0;
  end loop;
end $$;
