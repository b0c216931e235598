import { Injectable } from '@nestjs/common';
import { History } from '#history';
import { draftArguments, mayLeaveSql, Parameters, RUN_HEAD_ROW, RUN_ROW, runNotFound, viewSql } from '#log';
import { Database, queryOne, type Queryable } from '#postgres';
import { envelopeOfRow, fields, LIMITS, mayName, showsEnvelope, viewOf } from '#protocol';
import type { Draft, NativeStored, RunEnvelope, RunRow, View, Writer } from '#protocol';
import { Batcher } from '#runtime';
import { checkRunWriter, runIsOver, takesWrite, type RunWrite } from './run-life.js';

/** The checks with which every request about one run begins. */
@Injectable()
export class RunFinder {
  private readonly heads = new Batcher<RunAddress, StreamedRun | undefined>({
    run: (runs) => readStreamedRuns(this.database.main, runs),
    keyOf: ({ workspaceId, runId }) => workspaceId + runId,
    maxWeight: 500,
    tenants: { of: (run) => run.workspaceId, maxWeight: 250 },
  });

  constructor(
    private readonly database: Database,
    private readonly history: History,
  ) {}

  async toRead({ principal, workspaceId }: Writer, id: string): Promise<LongRun> {
    const runId = fields.uuid.safeParse(id).data;
    if (!runId) throw runNotFound();
    const read = () => readLongRun(this.database.for(workspaceId), workspaceId, viewOf(principal), runId);
    let found = await read();
    if ((!found || found.mayLeave) && (await this.history.recall(workspaceId, [runId]))) found = await read();
    if (!found || !mayName(principal, found.run)) throw runNotFound();
    return found;
  }

  /** Without `write`, the caller must check the run's state itself. */
  async toWrite(writer: Writer, id: string, write?: RunWrite): Promise<LongRun> {
    const found = await this.toRead(writer, id);
    checkWrite(writer, found.run, write);
    return found;
  }

  /** Works like `toWrite`, for a run's first deltas. Many runs may start at once, so their reads share a statement. */
  async toStream(writer: Writer, id: string): Promise<Pick<LongRun, 'run' | 'channels'>> {
    const { principal, workspaceId } = writer;
    const runId = fields.uuid.safeParse(id).data;
    const found = runId && (await this.heads.call({ workspaceId, runId }));
    // A run that has left PostgreSQL is over, which is another refusal than that it does not exist.
    if (!found) return this.toWrite(writer, id, 'delta');
    if (!showsEnvelope(viewOf(principal), found.envelope)) throw runNotFound();
    const run = JSON.parse(found.envelope) as RunEnvelope;
    if (!mayName(principal, run)) throw runNotFound();
    checkWrite(writer, run, 'delta');
    return { run, channels: found.channels };
  }
}

function checkWrite({ principal }: Writer, run: RunEnvelope, write?: RunWrite): void {
  checkRunWriter(principal, run);
  if (write && !takesWrite(run, write)) throw runIsOver(run);
}

interface RunAddress {
  workspaceId: string;
  runId: string;
}

/** Its envelope lacks the labels and the error. */
type StreamedRun = Pick<LongRun, 'envelope' | 'channels'>;

/** Reads runs in the order given. The caller must check who may see them. */
export async function readStreamedRuns(db: Queryable, runs: RunAddress[]): Promise<(StreamedRun | undefined)[]> {
  const rows = await db.query<{ stored: RunRow | null; channels: string[] | null }>(
    `select (
       select ${RUN_HEAD_ROW} from runfeed.find_run(wanted.id) found
       where workspace_id = wanted.workspace and exists (select from runfeed.logs where workspace_id = found.workspace_id offset 0)
     ) as stored, (select to_json(channels) from runfeed.long_runs where run_id = wanted.id) as channels
     from unnest($1::text[], $2::uuid[]) with ordinality wanted (workspace, id, n) order by n`,
    [runs.map(({ workspaceId }) => workspaceId), runs.map(({ runId }) => runId)],
  );
  return rows.map(({ stored, channels }) =>
    stored ? { envelope: envelopeOfRow(stored), channels: channels ?? [] } : undefined,
  );
}

/** The SQLSTATE that is raised if other writes filled a run with steps after it was read here. */
export const STEPS_FULL = 'RF001';

/** The SQLSTATE that is raised if a run ended after it was read here, and before its progress or signal was appended. */
export const RUN_OVER = 'RF002';

export interface LongRun {
  /** The run as history has it. */
  run: RunEnvelope;
  /** The same as text, but without what a seal has added. */
  envelope: string;
  now: Date;
  finishFingerprint: string | null;
  channels: string[];
  stepBytes: number;
  signals: number;
  /** Whether any of its descendants is running. */
  hasBelow: boolean;
  mayLeave: boolean;
}

/** Reads any run, with what a write to it needs. A run outside the view is `undefined`, as if it did not exist. */
export async function readLongRun(
  db: Queryable,
  workspaceId: string,
  view: View,
  runId: string,
): Promise<LongRun | undefined> {
  const parameters = new Parameters();
  const [row] = await db.query<Omit<LongRun, 'run' | 'envelope'> & { stored: RunRow; final_event: string | null }>(
    `select stored, "mayLeave", final_event, now(), finish_fingerprint as "finishFingerprint", coalesce(channels, '{}') as channels,
       coalesce(step_bytes, 0) as "stepBytes", coalesce(signals, 0) as signals,
       exists (select from runfeed.long_runs below where below.above = run.run_id and below.running offset 0) as "hasBelow"
     from (
       select run_id, ${RUN_ROW} as stored, ${mayLeaveSql('found')} as "mayLeave"
       from runfeed.find_run(${parameters.bind(runId, 'uuid')}) found
       where workspace_id = ${parameters.bind(workspaceId, 'text')} and ${viewSql(view, parameters)}
         and exists (select from runfeed.logs where workspace_id = found.workspace_id)
     ) run left join lateral (select * from runfeed.long_runs where run_id = run.run_id offset 0) state on true`,
    parameters.values,
  );
  if (!row) return undefined;
  const { stored, final_event, ...state } = row;
  const latest = envelopeOfRow(stored);
  return { ...state, envelope: final_event ?? latest, run: JSON.parse(latest) as RunEnvelope };
}

/** Records that some text never arrived, as a text channel that has no text. No real one has an empty name. */
export async function markTextLost(db: Queryable, runId: string): Promise<void> {
  await db.query(
    `update runfeed.long_runs set channels = channels || ''::text where run_id = $1 and running and '' <> all (channels)`,
    [runId],
  );
}

export interface Finish {
  /** Tells a repeat of this finish from a different one. */
  fingerprint: string;
  framesSent?: number | null;
}

/**
 * Commits the final event, the run's row and its seal job together. finish-run.sql explains the outcomes. The worker passes
 * no `finish`: the run then ends only if one of its deadlines has still passed.
 */
export async function finishRun(db: Queryable, final: Draft, finish?: Finish): Promise<FinishOutcome> {
  const { outcome } = await queryOne<{ outcome: FinishOutcome }>(
    db,
    'select runfeed.finish_run((runfeed.drafts_of($1))[1], $2, $3, $4) as outcome',
    [...draftArguments([[final]]), finish?.fingerprint, finish?.framesSent],
  );
  return outcome;
}

type FinishOutcome = 'finished' | 'unchanged' | 'outdated';

export interface DueRun extends Pick<LongRun, 'now' | 'channels'> {
  workspace_id: string;
  run_id: string;
  due: 'end' | 'cancel' | 'progress';
  stored: RunRow;
  waiting: boolean;
}

/**
 * Whether a deadline that was set `length` before has passed, counting only the time in which its writer could write. A row
 * that was staged in time, and waits for a relay, may yet renew the run.
 */
const hasLapsed = (deadline: string, length: string): string =>
  `(${deadline} <= now() and runfeed.uptime_since(${deadline} - ${length}) >= ${length} and coalesce(
    runfeed.oldest_staged_at(workspace_id) > ${deadline}, true))`;

/**
 * Reads one run of each workspace, then a second of each, and so on. The random order keeps workers from colliding.
 *
 * Only this statement spells `running` as the index of running runs does. Any other would risk that the planner takes that
 * index for a single run, as it does when the statistics date from a moment with none.
 */
export function readDueRuns(db: Queryable, limit: number, cancelGraceSeconds: number): Promise<DueRun[]> {
  return db.query<DueRun>(
    `select workspace_id, run_id, due, ${RUN_ROW} as stored, now(), channels, waiting from (
       select run_id as id, channels, waiting, due, row_number() over (partition by workspace_id order by random()) + random() as rank
       from runfeed.long_runs, lateral (select case
         when ${hasLapsed('deadline_at', 'timeout')} or ${hasLapsed('cancel_deadline_at', 'make_interval(secs => $2)')} then 'end'
         when waiting and cancel_deadline_at is not null then 'end'
         when cancel_due then 'cancel'
         when progress_unsent and progress_due_at <= now() then 'progress' end as due offset 0) what
       where running::int = 1 and case when due is not null then
         exists (select from runfeed.logs where workspace_id = long_runs.workspace_id offset 0) end
       order by rank limit $1
     ) chosen, runfeed.find_run(chosen.id) run order by rank`,
    [limit, cancelGraceSeconds],
  );
}

export interface NativeFrameRow {
  provider: string;
  seq: number;
  /** JSON text, on one line. */
  frame: string;
}

/** A native frame as readers receive it. A provider's name needs no escaping. */
export const NATIVE_FRAME_JSON = `'{"run_id":"' || run_id || '","provider":"' || provider || '","seq":' || seq || ',"frame":' || frame || '}'`;

/** Stores the native frames whose seq is new. A running run's deadline is renewed; a finished run is sealed again. */
export function storeFrames(
  db: Queryable,
  runId: string,
  frames: NativeFrameRow[],
): Promise<NativeStored & { outcome: 'stored' | 'full' | 'no_run' }> {
  return queryOne(db, 'select * from runfeed.store_frames($1, $2, $3, $4, $5, $6)', [
    runId,
    frames.map(({ provider }) => provider),
    frames.map(({ seq }) => seq),
    frames.map(({ frame }) => frame).join('\n'),
    LIMITS.framesPerRun,
    LIMITS.runBytes,
  ]);
}
