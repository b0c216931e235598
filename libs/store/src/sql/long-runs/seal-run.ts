import { createHash } from 'node:crypto';
import type { Draft, RunEnvelope, SealEnvelope } from '#protocol';
import { queryOne, type Queryable } from '../../pool.js';
import { draftArguments } from '../draft-literal.js';
import type { FrameRow } from './store-frames.js';

export interface SealState {
  run: RunEnvelope;
  /** Of the latest seal; 0 if there is none. */
  revision: number;
  expectedFrames: number | null;
  /** Since the finish, or the last step or frame after it. */
  quietSeconds: number;
}

export interface SealInput extends SealState {
  /** By seq. */
  frames: FrameRow[];
  /** Their envelopes, by index. */
  steps: string[];
  /** Of exactly what was read, so that even an edit that was undone meanwhile cannot slip through. */
  watermark: SealEnvelope['watermark'];
}

/** `undefined` if the run is gone. */
export async function readSealInput(db: Queryable, runId: string): Promise<SealInput | undefined> {
  const [state] = await db.query<Omit<SealState, 'run'> & { envelope: string }>(
    `select envelope, revision, expected_frames as "expectedFrames",
       extract(epoch from now() - changed_at)::float8 as "quietSeconds"
     from runfeed.long_runs join runfeed.runs using (run_id) where run_id = $1 and not dropped`,
    [runId],
  );
  if (!state) return undefined;
  const frames = await db.query<FrameRow>(
    'select provider, seq, frame from runfeed.native_frames where run_id = $1 order by seq',
    [runId],
  );
  const steps = await db.query<{ digest: Buffer; envelope: string }>(
    'select digest, envelope from runfeed.run_steps where run_id = $1 order by index',
    [runId],
  );
  const hash = createHash('sha256');
  for (const { digest } of steps) hash.update(digest);
  return {
    ...state,
    run: JSON.parse(state.envelope) as RunEnvelope,
    frames,
    steps: steps.map(({ envelope }) => envelope),
    watermark: { max_seq: frames.at(-1)?.seq ?? null, frames: frames.length, steps_hash: hash.digest('hex') },
  };
}

/** `moved`: the run changed or was sealed meanwhile, and nothing was done. `unchanged`: there was nothing to seal. */
export type SealOutcome = 'sealed' | 'unchanged' | 'moved';

/** The last draft is the seal. */
export async function sealRun(
  db: Queryable,
  { run, revision, watermark }: SealInput,
  batches: Draft[][],
): Promise<SealOutcome> {
  const literals = batches.map((drafts) => draftArguments([drafts]));
  const { outcome } = await queryOne<{ outcome: SealOutcome }>(
    db,
    'select runfeed.seal_run($1, $2, $3, $4, $5, $6) as outcome',
    [
      run.workspace_id,
      run.run_id,
      revision + 1,
      watermark,
      literals.map(([drafts]) => drafts),
      literals.map(([, bodies]) => bodies),
    ],
  );
  return outcome;
}
