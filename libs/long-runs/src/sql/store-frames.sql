-- Stores the native frames whose seq is new. "frames" holds a line for each. It renews a running run, and has a
-- finished one sealed again. The outcome is "stored", "no_run", or "full" past a limit, and then nothing is stored.
--
-- Locks: the long run, then its job.
create or replace function runfeed.store_frames(
  of_run uuid, providers text[], seqs bigint[], frames text, max_frames int, max_bytes int, out outcome text,
  out stored int, out native_count int
)
language plpgsql
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
set lock_timeout = '1s'
as $$
declare
  run runfeed.long_runs := runfeed.lock_long_run(of_run);
  bytes bigint;
  highest bigint;
begin
  if run.run_id is null then outcome := 'no_run'; return; end if;
  with given as (
    select distinct on (seq) * from rows from (unnest(providers), unnest(seqs), string_to_table(frames, e'\n'))
      with ordinality g (provider, seq, frame, n)
    order by seq, n
  ), fresh as (
    -- "offset 0" keeps this a look-up for each frame. As a join, it would compare each with all that the run has stored.
    select * from given g
    where not exists (select from runfeed.native_frames f where f.run_id = of_run and f.seq = g.seq offset 0)
  ), sums as (
    select count(*) as count, coalesce(sum(octet_length(frame)), 0) as size, max(seq) as seq from fresh
  ), inserted as (
    insert into runfeed.native_frames (run_id, seq, arrival, provider, frame)
    select of_run, seq, run.native_count + row_number() over (order by seq), provider, frame from fresh
    where (select run.native_count + count <= max_frames and run.native_bytes + size <= max_bytes from sums)
  )
  select count, run.native_bytes + size, seq into stored, bytes, highest from sums;

  native_count := run.native_count + stored;
  if native_count > max_frames or bytes > max_bytes then outcome := 'full'; return; end if;
  update runfeed.long_runs l set native_count = store_frames.native_count, native_bytes = bytes,
    native_max_seq = greatest(native_max_seq, highest), deadline_at = greatest(deadline_at, now() + timeout),
    changed_at = case when stored > 0 then now() else changed_at end
  where run_id = of_run;
  if stored > 0 and not run.running then perform runfeed.enqueue_seal(run); end if;
  outcome := 'stored';
end $$;
