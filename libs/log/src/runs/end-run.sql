-- Appends a running run's final event, and gives the run's row the columns that a finish can change.
--
-- Locks: the caller holds the head and the run.
create or replace function runfeed.end_run(final runfeed.draft, body text)
returns void
language plpgsql
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
as $$
declare
  appended record;
begin
  select heads[1] + 1 as seq, committed_at::timestamptz as ts into appended
  from runfeed.append(array[final.workspace_id], array[final], body, null, true);
  update runfeed.runs set start_seq = seq, seq = appended.seq, event_id = final.id, updated_at = appended.ts,
    ended_at = least(final.stated_end, appended.ts), bytes = octet_length(body),
    type = final.type, actor = final.actor, started_by = final.started_by, traceparent = final.traceparent,
    trace_id = final.trace_id, labels = final.labels, status = final.status, rows = final.rows,
    duration_ms = final.duration_ms, error = final.error, code = final.code, cause = final.cause,
    given_started_at = final.given_started_at, given_ended_at = final.given_ended_at, measures = final.measures,
    will_retry = final.will_retry, error_line = final.error_line, search_text = final.search_text
  where run_id = final.run_id;
end $$;
