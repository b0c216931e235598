-- Counts events that Runfeed appends on a tenant's behalf against its write rate. The workspace's next writes are refused
-- until the rate has paid for them.
--
-- Locks: the workspace's limits. The caller holds the head.
create or replace function runfeed.charge_writes(workspace text, events bigint)
returns void
language sql
as $$
  update runfeed.limits
  set paid_until = greatest(paid_until, now() - interval '1s') + make_interval(secs => events::float8 / writes_per_second)
  where workspace_id = workspace and writes_per_second is not null
$$;
