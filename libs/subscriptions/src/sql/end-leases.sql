-- Ends every lease and round of deliveries when the log is recovered. Their acks may be among the lost commits, so a lease
-- that ran out would count as a failure that never was. The new token is one that no process can have read before.
--
-- Locks: all subscriptions. The caller holds the heads.
create or replace function runfeed.end_leases()
returns trigger
language plpgsql
as $$
begin
  update runfeed.subscriptions set lease_token = gen_random_uuid(), leased_until = null, leased_events = null,
    due_at = case when leased_until is null then due_at else now() end;
  return null;
end $$;

create or replace trigger log_recovered after update of start_seq on runfeed.deployment
  for each row execute function runfeed.end_leases();
