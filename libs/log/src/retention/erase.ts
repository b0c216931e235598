// Erases a subject from the log, in short transactions. Its events become tombstones, and its runs are deleted.
import type { Progress, Queryable, SubjectErasure } from '#postgres';
import { facetsOf, newId, outlineOf, pastGap } from '#protocol';
import { readBoundsOf } from '../read/read-log.js';

const STEP = 2000;

/** `$1` is the workspace, `$2` the subject and `$3` the last seq to erase. */
export const NAMES_SUBJECT = `(key_name = $2 or $2 = any (visible_to))`;
export const IS_SUBJECTS_RUN = `${NAMES_SUBJECT}
  and (seq <= $3 or (select first_seq <= $3 from runfeed.long_runs where run_id = runs.run_id))`;

/** The run id of the idempotency record `c`, if it is for a step or a signal. Those do not name their run's key. */
const RUN_OF_STEP = `case when split_part(split_part(c.envelope, ',"type":"', 2), '"', 1) in ('run.step', 'run.signal')
  then left(split_part(c.envelope, ',"run_id":"', 2), 36)::uuid end`;

/** Keeps `seq`, `id`, `ts` and the workspace, so that the log skips no number and every cursor stays valid. */
const TOMBSTONE = `left(envelope, position(',"actor":' in envelope))
  || '"actor":"_system/runfeed","visible_to":[],"type":"event.erased"}'`;

const BLANK_EVENTS = `update runfeed.events set envelope = ${TOMBSTONE}, type = 'event.erased', visible_to = '{}',
  name = null, source = null, kind = null, query = null, connection_name = null, status = null, key_name = null,
  run_id = null, thread_id = null`;

export async function eraseEvents(
  db: Queryable,
  workspaceId: string,
  { subject, through }: SubjectErasure,
  progress: Progress,
): Promise<void> {
  const { floor, gaps } = await readBoundsOf(db, workspaceId);
  for (let after = Math.max(floor, Number(progress.place ?? 0)); after < through; after = pastGap(after + STEP, gaps)) {
    await db.query(
      `${BLANK_EVENTS} where workspace_id = $1 and seq > $4 and seq <= least($4::bigint + ${STEP}, $3::bigint) and ${NAMES_SUBJECT}`,
      [workspaceId, subject, through, after],
    );
    await progress.save(String(after + STEP));
  }
}

/**
 * Erases long runs with all their steps and canonical events, whenever those were written. Each run is marked as
 * dropped first, so that a later seal cannot bring them back.
 */
async function eraseLongRuns(db: Queryable, runIds: string[]): Promise<void> {
  await db.query('update runfeed.long_runs set dropped = true, running = false where run_id = any ($1)', [runIds]);
  const blank = `${BLANK_EVENTS} where ctid = any (array(
    select ctid from runfeed.events where run_id = any ($1) and type <> 'app' limit ${STEP})) returning seq`;
  while ((await db.query(blank, [runIds])).length > 0);
}

export async function eraseRuns(
  db: Queryable,
  workspaceId: string,
  { subject, through }: SubjectErasure,
  progress: Progress,
): Promise<void> {
  const sql = `select started_at::text as at, run_id, ${IS_SUBJECTS_RUN} as erased from runfeed.runs
    where workspace_id = $1 and (started_at, run_id) > ($4::timestamptz, $5::uuid) order by started_at, run_id limit ${STEP}`;
  const [at = '-infinity', run_id = newId()] = progress.place?.split('/') ?? [];
  for (let last: { at: string; run_id: string } | undefined = { at, run_id }; last;) {
    const values: unknown[] = [workspaceId, subject, through, last.at, last.run_id];
    const rows = await db.query<{ at: string; run_id: string; erased: boolean }>(sql, values);
    const runIds = rows.flatMap(({ run_id, erased }) => (erased ? run_id : []));
    await eraseLongRuns(db, runIds);
    await db.query('delete from runfeed.runs where run_id = any ($1)', [runIds]);
    last = rows.at(-1);
    if (last) await progress.save(`${last.at}/${last.run_id}`);
  }
}

/** A claim has no column for its subject, and PostgreSQL cannot parse every envelope, so envelopes are parsed here. */
export async function eraseClaims(
  db: Queryable,
  workspaceId: string,
  { subject, through }: SubjectErasure,
  progress: Progress,
): Promise<void> {
  for (let after: string | undefined = progress.place ?? ''; after !== undefined;) {
    const rows: { claim: string; envelope: string | null; of_its_run: boolean }[] = await db.query(
      `select claim, case when seq <= $3 and position($5 in envelope) > 0 then envelope end as envelope,
         exists (select from runfeed.runs where ${IS_SUBJECTS_RUN} and run_id = ${RUN_OF_STEP}) as of_its_run
       from runfeed.idempotency_claims c where workspace_id = $1 and claim > $4 order by claim limit 200`,
      [workspaceId, subject, through, after, JSON.stringify(subject)],
    );
    const claims = rows.flatMap(({ claim, envelope, of_its_run }) => {
      const facets = envelope === null ? undefined : facetsOf(outlineOf(envelope));
      return of_its_run || facets?.key_name === subject || facets?.visible_to.includes(subject) ? [claim] : [];
    });
    const sql = `update runfeed.idempotency_claims set envelope = ${TOMBSTONE} where workspace_id = $1 and claim = any ($2)`;
    if (claims.length > 0) await db.query(sql, [workspaceId, claims]);
    after = rows.at(-1)?.claim;
    if (after !== undefined) await progress.save(after);
  }
}
