-- Parses what JSON.stringify wrote. PostgreSQL refuses U+0000 and half a surrogate pair, so those become U+FFFD. An escaped
-- backslash is spelled another way first, so that every backslash that is left starts an escape.
create or replace function runfeed.parse_json(json_text text)
returns jsonb
language sql immutable
as $$
  select case when strpos(json_text, e'\\u') = 0 then json_text else regexp_replace(
    replace(json_text, e'\\\\', e'\\u005c'), e'\\\\u(0000|d[89a-f][0-9a-f]{2})', chr(65533), 'g') end::jsonb
$$;
