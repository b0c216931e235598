-- Gives the first thing that is wrong with a run or an event, as "field: message", or null.
create or replace function runfeed.item_fault(kind text, item json)
returns text
language plpgsql
as $$
declare
  rules jsonb := '{"visible_to": "subjects", "idempotency_key": "name", "traceparent": "trace"}';
  required text[];
  field text;
  value json;
  fault text;
  outside_strings text;
  brackets text;
begin
  if json_typeof(item) <> 'object' then return 'body: Send one JSON object, or several in an array.'; end if;

  outside_strings := regexp_replace(replace(item::text, e'\\"', ''), '"[^"]*"', '', 'g');
  -- The last KiB of an event's 64 is left for the fields that the envelope adds.
  if octet_length(item::text) - length(outside_strings) + length(translate(outside_strings, e' \t\r\n', '')) > 63 * 1024 then
    return 'body: Larger than 63 KiB. Store bulky content elsewhere, and link to it.';
  end if;
  brackets := translate(regexp_replace(outside_strings, '[^][{}]+', '', 'g'), '{}', '[]');
  for level in 0..64 loop
    brackets := replace(brackets, '[]', '');
    exit when brackets = '';
  end loop;
  if brackets <> '' then return 'data: Nested more than 64 levels deep. Flatten it, or send it as a string.'; end if;

  if kind = 'run' then
    required := '{status}';
    rules := rules || '{"status": "status", "source": "slug", "name": "name", "kind": "name", "query": "name",
      "version": "count", "connection_name": "name", "rows": "count", "duration_ms": "number", "error": "text",
      "code": "name", "started_at": "time", "ended_at": "time", "sent_at": "time",
      "labels": "labels", "thread_id": "name", "key_name": "subject", "timeout_seconds": "timeout",
      "parent_run_id": "uuid", "attempt": "ordinal", "measures": "measures", "will_retry": "flag"}';
  elsif item ->> 'type' = 'change' then
    required := '{resource,resource_id}';
    rules := rules || '{"type": "type", "resource": "name", "resource_id": "name"}';
  else
    required := '{name}';
    rules := rules || '{"type": "type", "name": "name", "data": "any", "run_id": "uuid", "thread_id": "name"}';
  end if;

  for field, value in select * from json_each(item) loop
    fault := case
      when not rules ? field then 'Not known here. Check its spelling, or leave it out.'
      when rules ->> field <> 'any' and json_typeof(value) <> 'null' then runfeed.value_fault(rules ->> field, value)
    end;
    if fault is not null then return left(field, 100) || ': ' || fault; end if;
  end loop;
  foreach field in array required loop
    if item ->> field is null then return field || ': Missing. Add it.'; end if;
  end loop;
  if item ->> 'ended_at' is not null and item ->> 'status' = 'running' then
    return 'ended_at: A running run has not ended. Give it with the finish.';
  end if;
  return null;
end $$;
