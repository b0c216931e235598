-- Moves a long run on when append inserts one of its events. As a trigger it shares append's group commit and idempotency.
--
--   state     event                 what happens
--   (none)    a run with "running"  its row in long_runs is made, with a deadline and the running run above it
--   running   run.step              the step is kept, and the deadline is renewed
--   running   app, naming the run   the deadline is renewed
--   running   run.progress          the next may follow in a second
--   running   run.signal            the signal is counted
--   running   a wait or a take      let_run_wait puts the deadline off, and take_run brings it back
--   running   a cancel              request_cancels gives it a second deadline, which nothing renews
--   running   a finish or timeout   finish_run ends it, and has it sealed
--   over      run.step              the step is kept, and the run is sealed again
--   over      progress or a signal  the commit fails, so neither follows the final event
--   any       its run is deleted    runs_deleted marks it, and the worker removes its parts
--
-- Locks: the long run, then its job. The caller holds the head.
create or replace function runfeed.advance_long_run()
returns trigger
language plpgsql
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
as $$
declare
  allowed interval;
  run runfeed.long_runs;
  is_cancelled boolean := false;
  first_attempt uuid;
  before runfeed.run_steps;
begin
  if tg_name = 'run_started' then
    allowed := make_interval(secs => new.timeout_seconds);
    if new.parent_run_id is not null then
      run := runfeed.running_ancestor(new.parent_run_id);
      -- A child may start just after a cancel has ended its parent. A retry names that parent too, but is a new decision.
      is_cancelled := coalesce(run.cancel_due or run.cancel_deadline_at is not null, false) or coalesce(new.attempt, 1) = 1
        and exists (select from runfeed.long_runs where run_id = new.parent_run_id and cancel_deadline_at is not null);
      -- A retry takes over its first attempt's children. Another key must not get to cancel them in that way.
      if new.attempt > 1 then
        select run_id into first_attempt from runfeed.find_run(new.parent_run_id) where coalesce(started_by, actor) = new.actor;
      end if;
    end if;
    insert into runfeed.long_runs (run_id, workspace_id, running, timeout, deadline_at, above, cancel_due, retry_of)
    values (new.run_id, new.workspace_id, true, allowed, new.updated_at + allowed, run.run_id, is_cancelled, first_attempt);

  elsif tg_name = 'run_named' then
    -- Whoever holds the row is renewing or ending the run, so there is no need to wait.
    update runfeed.long_runs set deadline_at = new.ts + timeout where run_id = (
      select run_id from runfeed.long_runs where run_id = new.run_id and running and deadline_at < new.ts + timeout
      for no key update skip locked);

  elsif tg_name = 'run_steered' then
    if new.type = 'run.progress' then
      -- If a later value has overtaken this one, that is still to be sent.
      update runfeed.long_runs set progress_due_at = new.ts + interval '1 s',
        progress_unsent = sha256(convert_to(progress_event, 'UTF8')) <> new.digest
      where run_id = new.run_id and running;
    else
      update runfeed.long_runs set signals = signals + 1 where run_id = new.run_id and running;
    end if;
    if not found then raise sqlstate 'RF002' using message = 'The run is over.'; end if;

  elsif tg_name = 'step_written' then
    run := runfeed.lock_long_run(new.run_id);
    select * into before from runfeed.run_steps where run_id = new.run_id and index = new.step_index;
    if run.run_id is null or before.seq > new.seq then return null; end if;
    -- The commit that passes the limit is the last. The core checks this too, but writes that race all pass its check.
    if run.step_bytes > 32 * 1024 * 1024 and run.changed_at <> new.ts then
      raise sqlstate 'RF001' using message = 'The run holds all the steps that it may.';
    end if;
    insert into runfeed.run_steps values (new.run_id, new.step_index, new.seq, new.digest, new.envelope)
    on conflict (run_id, index) do update set seq = excluded.seq, digest = excluded.digest, envelope = excluded.envelope;
    update runfeed.long_runs set changed_at = new.ts, deadline_at = greatest(deadline_at, new.ts + timeout),
      step_bytes = step_bytes + octet_length(new.envelope) - coalesce(octet_length(before.envelope), 0)
    where run_id = new.run_id;
    if not run.running then perform runfeed.enqueue_seal(run); end if;
  end if;
  return null;
end $$;

create or replace trigger run_started after insert on runfeed.runs
  for each row when (new.status = 'running') execute function runfeed.advance_long_run();

create or replace trigger run_named after insert on runfeed.events
  for each row when (new.type = 'app' and new.run_id is not null) execute function runfeed.advance_long_run();

create or replace trigger step_written after insert on runfeed.events
  for each row when (new.type = 'run.step') execute function runfeed.advance_long_run();

create or replace trigger run_steered after insert on runfeed.events
  for each row when (new.type in ('run.progress', 'run.signal')) execute function runfeed.advance_long_run();
