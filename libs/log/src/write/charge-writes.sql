-- Counts events against a workspace's write rate. Unused rate is saved up for a second. Past that the workspace is in
-- debt, and its next writes are refused until the rate has paid for these.
--
-- Locks: the workspace's limits. A caller that also needs the head locks that first.
create or replace function runfeed.charge_writes(workspace text, events bigint)
returns void
language sql
as $$
  update runfeed.limits
  set paid_until = greatest(paid_until, now() - interval '1s') + make_interval(secs => events::float8 / writes_per_second)
  where workspace_id = workspace and writes_per_second is not null
$$;
