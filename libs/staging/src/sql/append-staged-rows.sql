-- Removes staged rows and appends their drafts, all or none. The drafts of ids[n + 1] have the request number n. The
-- outcome is "appended", "busy" if the head is locked, "overtaken" if another relay took one of the rows, or
-- "no_workspace".
--
-- Locks: the head, then the staged rows.
create or replace function runfeed.append_staged_rows(
  workspace text, ids bigint[], drafts runfeed.draft[], bodies text, claims json, wait boolean, conflict_reason text,
  out outcome text, out set_aside int
)
language plpgsql
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
set lock_timeout = '250ms'
as $$
declare
  conflicts int[];
begin
  set_aside := 0;
  if wait then perform runfeed.lock_head(workspace); end if;
  if not runfeed.try_lock_head(workspace) then
    outcome := case when runfeed.has_workspace(workspace) then 'busy' else 'no_workspace' end;
    return;
  end if;
  if cardinality(array(select s.id from runfeed.staged s where s.id = any (ids) for update skip locked)) < cardinality(ids) then
    outcome := 'overtaken';
    return;
  end if;

  select a.conflicts into conflicts from runfeed.append(array[workspace], drafts, bodies, claims, true) a;
  if cardinality(conflicts) > 0 then
    set_aside := runfeed.set_aside_rows(
      array(select ids[(drafts[n + 1]).request + 1] from unnest(conflicts) n), conflict_reason, true);
  end if;
  delete from runfeed.staged s where s.id = any (ids);
  outcome := 'appended';
end $$;
