-- Gives what search and statistics need of a run: its end, duration and code, and the terms that terms.ts searches for.
-- The end must agree with endOf in envelope-text.ts. Only 32 labels are indexed, and a run with more gets the term "L".
--
-- It has no settings, so that PostgreSQL puts its body into the statement that calls it. A call for each run would
-- hold the head's lock for longer.
create or replace function runfeed.run_facts(
  envelope text, workspace text, name text, query text, kind text, connection_name text, source text, status text,
  key_name text, visible_to text[], started_at timestamptz, committed_at timestamptz
)
returns table (ended_at timestamptz, duration_ms float8, code text, terms tsvector)
language sql stable
as $$
  select
    case when status <> 'running' then least(committed_at, case
      when entry ? 'ended_at' then (entry ->> 'ended_at')::timestamptz
      when entry ? 'started_at' and duration is not null and not run ? 'timeout_seconds'
        then started_at + least(floor(duration), 3e14) * interval '1 ms' end) end,
    duration, entry ->> 'code',
    array_to_tsvector(array_remove(
      array[
        'w' || workspace, 'n' || name, 'q' || query, 'k' || kind, 'c' || connection_name, 'o' || nullif(source, 'rest'),
        'u' || nullif(status, 'success'), 's' || key_name, 'e' || (entry ->> 'code'),
        't' || substr(run ->> 'traceparent', 4, 32), 'p' || (run ->> 'parent_run_id'),
        case when duration >= 1 then 'd' || least(floor(ln(duration) / ln(2::float8) + 1e-9), 40)::int::text end
      ]::text[] collate "C"
      || case when cardinality(visible_to) > 1 then array(select 's' || unnest(visible_to)) else array['s' || visible_to[1]] end
      || case when run ? 'labels' then array(
        select case when n > 32 then 'L' when length(value) <= 200 then 'l' || key || '=' || value end
        from jsonb_each_text(run -> 'labels') with ordinality label (key, value, n) limit 33) end,
      null))
  from (
    select run, run -> 'entry' as entry, (run #>> '{entry,duration_ms}')::float8 as duration
    from (select runfeed.parse_json(envelope) as run offset 0) parsed offset 0
  ) fields
$$;
