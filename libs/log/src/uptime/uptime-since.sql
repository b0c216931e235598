-- Gives how long writers have been able to write since a moment, as far as the cores' heartbeats have shown. A writer that
-- kept trying through an outage may be in a long pause when it ends, so up to 20 s after one do not count either.
--
-- Locks: none.
create or replace function runfeed.uptime_since(moment timestamptz)
returns interval
language plpgsql stable
as $$
begin
  return (
    select coalesce(sum(greatest(until - greatest(since + pause, moment), '0')), '0') from (
      select since, until, case when since > moment then least(3 * (since - lag(until, 1, moment) over (order by since)), '20 s')
        else '0' end as pause
      from runfeed.uptime_spans where since >= coalesce((select max(since) from runfeed.uptime_spans where since <= moment), moment)
    ) spans);
end $$;
