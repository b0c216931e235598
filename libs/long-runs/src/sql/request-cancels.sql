-- Appends each run.cancel_requested draft whose run is running and has had none, and marks the run. "reason" is the
-- JSON of the reason, if there is one. The running runs right below them are marked as due for a cancel, so the worker reaches
-- any that the caller did not know of. If the run "root" is given and is no longer running, it changes nothing and gives
-- false.
--
-- Locks: the head, then each run and its long run, then that of its first attempt if that is over.
create or replace function runfeed.request_cancels(
  workspace text, drafts runfeed.draft[], bodies text, reason text, grace_seconds float8, root uuid
)
returns boolean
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
  fresh runfeed.draft[];
  fresh_bodies text;
  requested_at timestamptz;
  event runfeed.draft;
  first_attempt uuid;
begin
  if not runfeed.lock_head(workspace) then return false; end if;
  if root is not null and not exists (select from runfeed.long_runs where run_id = root and running) then return false; end if;
  select array_agg(draft), string_agg(body, e'\n') into fresh, fresh_bodies
  from (select unnest(drafts) as draft, string_to_table(bodies, e'\n') as body) given
  where (select running and cancel_deadline_at is null from runfeed.long_runs where run_id = (draft).run_id);

  if fresh is not null then
    select committed_at into requested_at from runfeed.append(array[workspace], fresh, fresh_bodies, null, true);
    foreach event in array fresh loop
      perform runfeed.amend_run(event.run_id, null, requested_at, reason);
      update runfeed.long_runs set cancel_due = false, cancel_deadline_at = now() + make_interval(secs => grace_seconds)
      where run_id = event.run_id returning retry_of into first_attempt;
      -- Children name the first attempt, so that is where those that start later look for a cancel.
      update runfeed.long_runs set cancel_deadline_at = now() where run_id = first_attempt and not running;
      update runfeed.long_runs set cancel_due = true where above = event.run_id and running and cancel_deadline_at is null;
    end loop;
  end if;
  return true;
end $$;
