import { append, draftArguments, headOfRow, RUN_HEAD_ROW } from '#log';
import { queryOne, type Queryable } from '#postgres';
import { draftOf, starterOf, traceOf } from '#protocol';
import type { CancelInput, Draft, EnvelopeFields, RunHead, RunProgress, RunRow, Writer } from '#protocol';
import { progressDraft, withinRun } from '../run-life.js';

/** The fields of a cancel or a signal. By `started_by`, a key that may not read is given those of its own runs. */
export function controlFields(writer: Writer, run: RunHead, type: string, input: { traceparent?: string | null }) {
  const { principal } = writer;
  const subject = principal.grant?.subject ?? undefined;
  return { ...withinRun(principal, run, traceOf(writer, input)), type, started_by: starterOf(run), subject };
}

/** Returns whether the caller is to append the event, or null if the run is not running. */
export async function noteProgress(db: Queryable, progress: RunProgress, event: Draft): Promise<boolean | null> {
  const sql = 'select runfeed.note_progress($1, $2, $3) as sends';
  return (await queryOne<{ sends: boolean | null }>(db, sql, [event.run_id, JSON.stringify(progress), event.body]))
    .sends;
}

/** Moving their due time keeps other workers from sending the same. After a failure, the events are due again in a second. */
export async function sendDueProgress(db: Queryable, workspaceId: string, runIds: string[]): Promise<void> {
  const rows = await db.query<{ body: string }>(
    `update runfeed.long_runs set progress_due_at = now() + interval '1 s' where run_id = any (array(
       select run_id from runfeed.long_runs where run_id = any ($1) and running and progress_unsent and progress_due_at <= now()
       for no key update skip locked))
     returning progress_event as body`,
    [runIds],
  );
  const drafts = rows.map(({ body }) => progressDraft(JSON.parse(`{${body}`) as EnvelopeFields));
  if (drafts.length > 0) await append(db, [{ workspaceId, drafts, claims: [] }], true);
}

/** Reads the running descendants of a run that have had no cancel, the nearest first, whoever may see them. */
export async function readRunningBelow(db: Queryable, runId: string, limit: number): Promise<RunHead[]> {
  const rows = await db.query<{ run: RunRow }>(
    `with recursive tree (run_id) as (
       select $1::uuid union all
       select below.run_id from tree, lateral (
         select run_id from runfeed.long_runs where above = tree.run_id and running and cancel_deadline_at is null offset 0) below
     )
     select ${RUN_HEAD_ROW} as run from (select run_id as id from tree offset 1 limit $2) found, runfeed.find_run(found.id)`,
    [runId, limit],
  );
  return rows.map(({ run }) => headOfRow(run));
}

/** Reads the running retry of the work that this run was an attempt at. */
export async function readRunningRetry(db: Queryable, runId: string): Promise<RunHead | undefined> {
  const [row] = await db.query<{ run: RunRow }>(
    `select ${RUN_HEAD_ROW} as run from runfeed.find_run((
       select (runfeed.running_retry(coalesce((select retry_of from runfeed.long_runs where run_id = $1), $1))).run_id))`,
    [runId],
  );
  return row && headOfRow(row.run);
}

/** Commits a cancel for each of the runs that is running and has had none. If `rootId` is over, it commits none and gives false. */
export async function requestCancels(
  db: Queryable,
  writer: Writer,
  runs: RunHead[],
  input: CancelInput,
  graceSeconds: number,
  rootId: string | null,
): Promise<boolean> {
  const reason = input.reason || undefined;
  const drafts = runs.map((run) => draftOf({ ...controlFields(writer, run, 'run.cancel_requested', input), reason }));
  const sql = 'select runfeed.request_cancels($1, runfeed.drafts_of($2), $3, $4, $5, $6) as running';
  const values = [
    writer.workspaceId,
    ...draftArguments([drafts]),
    reason && JSON.stringify(reason),
    graceSeconds,
    rootId,
  ];
  return (await queryOne<{ running: boolean }>(db, sql, values)).running;
}
