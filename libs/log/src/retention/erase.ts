// Erases a subject from the log, in short transactions. Its events become tombstones, and its runs are deleted.
import type { Progress, Queryable, SubjectErasure } from '#postgres';
import { COLUMNS, newId, outlineOf, pastGap, tombstoneOf } from '#protocol';
import { readBoundsOf } from '../read/read-log.js';
import { IS_SUBJECTS_RUN, NAMES_SUBJECT } from '../runs/run-sql.js';

const STEP = 2000;

/** This bounds a step's memory: 200 envelopes of the largest size take 13 MiB. */
const EVENTS_AT_ONCE = 200;

const BLANKED = [
  ...COLUMNS.flatMap(({ column, ofAnyEvent }) => (ofAnyEvent ? column : [])),
  'duration_ms',
  'labels',
  'step_index',
  'digest',
]
  .filter((column) => !['workspace_id', 'type', 'visible_to'].includes(column))
  .map((column) => `${column} = null`);

/** Turns the events that `source` selects into tombstones, until it selects none. Its `$1` is the workspace. */
async function blankEvents(db: Queryable, source: string, values: [workspaceId: string, ...unknown[]]): Promise<void> {
  for (;;) {
    const events = await db.query<{ seq: number; envelope: string }>(
      `select seq, envelope from ${source} limit ${EVENTS_AT_ONCE}`,
      values,
    );
    if (events.length === 0) return;
    await db.query(
      `update runfeed.events e set envelope = tombstone, type = 'event.erased', visible_to = '{}', ${BLANKED.join()}
       from unnest($2::bigint[], $3::text[]) given (erased, tombstone), lateral (
         select ctid from runfeed.events where workspace_id = $1 and seq = erased offset 0
       ) found
       where e.ctid = found.ctid`,
      [values[0], events.map(({ seq }) => seq), events.map(({ envelope }) => tombstoneOf(outlineOf(envelope)))],
    );
  }
}

export async function eraseEvents(
  db: Queryable,
  workspaceId: string,
  { subject, through }: SubjectErasure,
  progress: Progress,
): Promise<void> {
  const { floor, gaps } = await readBoundsOf(db, workspaceId);
  const source = `runfeed.events
    where workspace_id = $1 and seq > $4 and seq <= least($4::bigint + ${STEP}, $3::bigint) and ${NAMES_SUBJECT}`;
  for (let after = Math.max(floor, Number(progress.place ?? 0)); after < through; after = pastGap(after + STEP, gaps)) {
    await blankEvents(db, source, [workspaceId, subject, through, after]);
    await progress.save(String(after + STEP));
  }
}

/** A run goes first, so that no later seal can bring its content back. Its steps and canonical events follow, whenever those were written. */
async function eraseWithEvents(db: Queryable, workspaceId: string, runIds: string[]): Promise<void> {
  if (runIds.length === 0) return;
  await db.query('delete from runfeed.runs where run_id = any ($1)', [runIds]);
  const source = `unnest($2::uuid[]) id, lateral (select * from runfeed.events where run_id = id offset 0) of_run
    where workspace_id = $1 and type <> 'app'`;
  await blankEvents(db, source, [workspaceId, runIds]);
}

/** The saved progress names the runs that are being erased, since only their ids lead to their events. */
export async function eraseRuns(
  db: Queryable,
  workspaceId: string,
  { subject, through }: SubjectErasure,
  progress: Progress,
): Promise<void> {
  const sql = `select started_at::text as at, run_id, ${IS_SUBJECTS_RUN} as erased from runfeed.runs
    where workspace_id = $1 and (started_at, run_id) > ($4::timestamptz, $5::uuid) order by started_at, run_id limit ${STEP}`;
  for (let saved = progress.place?.split('/') ?? []; ;) {
    const [at = '-infinity', afterId = newId(), ...runIds] = saved;
    await eraseWithEvents(db, workspaceId, runIds);
    const values = [workspaceId, subject, through, at, afterId];
    const rows = await db.query<{ at: string; run_id: string; erased: boolean }>(sql, values);
    const last = rows.at(-1);
    if (!last) return;
    saved = [last.at, last.run_id, ...rows.flatMap(({ run_id, erased }) => (erased ? run_id : []))];
    await progress.save(saved.join('/'));
  }
}
