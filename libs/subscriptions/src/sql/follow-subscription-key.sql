-- The scan passes over a subscription whose key may not read. If the key gets that right back, it must not skip what came
-- meanwhile. So its cursor is stored when the key changes, and all after that is pending once the key may read again.
--
-- Locks: the key's subscriptions. The caller holds the head and the key.
create or replace function runfeed.follow_subscription_key()
returns trigger
language plpgsql
as $$
declare
  could_read boolean := old.revoked_at is null and coalesce(old.expires_at > now(), true) and coalesce('read' = any (old.scopes), true);
  may_read boolean := new.revoked_at is null and coalesce(new.expires_at > now(), true) and coalesce('read' = any (new.scopes), true);
begin
  if could_read = may_read then return null; end if;
  update runfeed.subscriptions w set
    cursor = case when could_read and cursor >= owed_seq then greatest(cursor, scanned_seq) else cursor end,
    owed_seq = case when may_read then greatest(owed_seq, head_seq) else owed_seq end
  from runfeed.subscription_scans s join runfeed.logs h using (workspace_id)
  where s.workspace_id = w.workspace_id and (w.key_workspace_id, w.key_name) = (new.workspace_id, new.name);
  return null;
end $$;

create or replace trigger follow_subscription_key after update of revoked_at, expires_at, scopes on runfeed.keys
  for each row execute function runfeed.follow_subscription_key();
