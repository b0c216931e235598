-- Says what is wrong with a field's value under one of the rules that item_fault names, or gives null.
create or replace function runfeed.value_fault(rule text, value json)
returns text
language plpgsql
as $$
declare
  expected text := case when rule in ('count', 'ordinal', 'number', 'timeout', 'measure') then 'number' when rule = 'subjects' then 'array'
    when rule in ('labels', 'measures') then 'object' when rule = 'flag' then 'boolean' else 'string' end;
  given text := value #>> '{}';
begin
  if rule in ('subject', 'viewer', 'label') and json_typeof(value) = 'number' then return runfeed.number_fault('id', given); end if;
  if json_typeof(value) <> expected then return format('Must be a JSON %s, not %s.', expected, json_typeof(value)); end if;
  case rule
    when 'text', 'label', 'flag' then return null;
    when 'count', 'ordinal', 'number', 'timeout', 'measure' then return runfeed.number_fault(rule, given);
    when 'time' then return runfeed.time_fault(given);
    when 'trace' then
      return case when given <> '' and given collate "C" !~ '^(?!ff|00.{53}-)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}($|-)'
        then 'Must be a W3C traceparent in lower case, such as 00-<32 hex digits>-<16 hex digits>-01, or empty for none.' end;
    when 'subjects' then
      if json_array_length(value) > 16 then return 'More than 16 subjects.'; end if;
      return (select min(runfeed.value_fault('viewer', subject)) from json_array_elements(value) subject);
    when 'labels' then
      return (
        select min(case when l.key = '__proto__' then 'A label cannot be named "__proto__".'
          when json_typeof(l.value) <> 'null' then coalesce(runfeed.value_fault('name', to_json(l.key)), runfeed.value_fault('label', l.value)) end)
        from json_each(value) l);
    when 'measures' then
      return (
        select case when count(distinct m.key) > 16 then 'More than 16 measures.' else min(case
          when m.key = '__proto__' then 'A measure cannot be named "__proto__".'
          when m.key collate "C" !~ '^[A-Za-z0-9_.:-]{1,64}$' then 'Use 1 to 64 letters, digits, "_", ".", ":" and "-".'
          else runfeed.value_fault('measure', m.value) end) end
        from json_each(value) m where json_typeof(m.value) <> 'null' or m.key = '__proto__');
    else return case
      when rule = 'status' and given not in ('success', 'error', 'cancelled', 'running') then 'Send "success", "error", "cancelled" or "running".'
      when rule = 'type' and given not in ('app', 'change') then 'Leave it out, or send "change". Your own events go by "name".'
      when rule = 'uuid' and given collate "C" !~* '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' then 'Must be a UUID.'
      when rule = 'slug' and (given collate "C" !~ '^[a-z0-9._-]+$' or given in ('.', '..')) then 'Use only a-z, 0-9, ".", "_" and "-".'
      when rule = 'subject' and given = '*' then 'Must name one subject, not "*".'
      when given = '' then 'Must not be empty.'
      when length(given) > 200 then 'Longer than 200 characters.'
      when strpos(given, chr(65535)) > 0 then 'Must not hold U+0000 or half a surrogate pair.'
    end;
  end case;
end $$;
