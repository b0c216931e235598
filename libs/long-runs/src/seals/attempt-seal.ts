import { createHash } from 'node:crypto';
import { dropJob, postponeJob } from '#jobs';
import { draftArguments, RUN_ROW } from '#log';
import { queryOne, type Queryable } from '#postgres';
import { envelopeOfRow, outlineOf, type Draft, type RunEnvelope, type RunRow, type SealEnvelope } from '#protocol';
import type { NativeFrameRow } from '../run-store.js';
import { draftRevision, translateRun, type SealInput, type SealState } from './revision.js';
import { readSealedText, sealText, sealTextAgain, textOfRedis, type SealedText } from './text-items.js';
import type { Translation } from './translate.js';
import { addUsage } from './usage.js';

export type SealAttempt = SealOutcome | 'degraded' | 'gone' | 'postponed' | 'too_large';

export interface SealContext {
  db: Queryable;
  graceSeconds: number;
  /** Reads the run's text from Redis, as `RunTexts.readStored` does. */
  readText: () => Promise<string>;
  /** Each item repeats the run's fields, so a small run with many items can yield many bytes. */
  limits?: { bytes: number; items: number };
}

/** Translates a run that is over, and seals the result if the run has not changed meanwhile. */
export async function attemptSeal(runId: string, context: SealContext): Promise<SealAttempt> {
  const { db, graceSeconds, limits = { bytes: Infinity, items: Infinity } } = context;
  const input = await readSealInput(db, runId, limits.bytes);
  if (!input) return dropJob(db, runId).then(() => 'gone');
  if (input === 'too_large') return input;
  const translation = translateRun(input);
  if (translation.items.length > limits.items) return 'too_large';
  const text = await readText(input, translation, context);
  if (text === 'too_large') return text;
  const revision = draftRevision(input, translation, text);
  const graceLeft = graceSeconds - input.quietSeconds;
  if (revision.awaitsFrames && graceLeft > 0)
    return postponeJob(db, runId, Math.min(graceLeft, 1)).then(() => 'postponed');
  await addUsage(db, input, input.frames.length, revision.usage);
  const outcome = await sealRun(db, input, revision.batches);
  return outcome === 'sealed' && revision.degraded ? 'degraded' : outcome;
}

async function readText(
  { run, seal, channels, canonicalBytes, frames }: SealInput,
  translation: Translation,
  { db, readText: fromRedis, limits }: SealContext,
): Promise<SealedText | 'too_large'> {
  if (channels.length === 0) return { items: [], isPartial: false };
  const maxBytes = limits?.bytes ?? Infinity;
  if (seal) {
    if (canonicalBytes > maxBytes) return 'too_large';
    const { missing_text = false, watermark } = JSON.parse(seal) as SealEnvelope;
    const found = await readSealedText(db, run.run_id);
    const earlier = { found, wasPartial: missing_text, hasNewFrames: watermark.frames < frames.length };
    return sealTextAgain(channels, earlier, translation);
  }
  const stored = await fromRedis();
  return Buffer.byteLength(stored) > maxBytes ? 'too_large' : sealText(channels, textOfRedis(stored), translation);
}

type SealRow = Omit<SealState, 'run' | 'finalEvent' | 'hasUsage'> & {
  stored: RunRow;
  final_event: string | null;
  bytes: number;
};

/** Returns `undefined` if the run is gone. Even if it grows, at most `maxBytes` each of frames and steps is read. */
export async function readSealInput(
  db: Queryable,
  runId: string,
  maxBytes: number,
): Promise<SealInput | 'too_large' | undefined> {
  const [state] = await db.query<SealRow>(
    `select stored, final_event, native_bytes + step_bytes as bytes, revision, seal, expected_frames as "expectedFrames", channels,
       canonical_bytes as "canonicalBytes", extract(epoch from now() - changed_at)::float8 as "quietSeconds"
     from runfeed.long_runs, (select ${RUN_ROW} as stored from runfeed.find_run($1)) run where run_id = $1 and not run_deleted`,
    [runId],
  );
  if (!state) return undefined;
  if (state.bytes > maxBytes) return 'too_large';
  // A run that has grown too large returns no rows here. Its watermark then differs, so the outcome is `moved`.
  const ofRun = `run_id = $1 and (select native_bytes + step_bytes <= $2::float8 from runfeed.long_runs where run_id = $1)`;
  const frames = await db.query<NativeFrameRow>(
    `select provider, seq, frame from runfeed.native_frames where ${ofRun} order by seq`,
    [runId, maxBytes],
  );
  const steps = await db.query<{ digest: Buffer; envelope: string }>(
    `select digest, envelope from runfeed.run_steps where ${ofRun} order by index`,
    [runId, maxBytes],
  );
  const hash = createHash('sha256');
  for (const { digest } of steps) hash.update(digest);
  const latest = envelopeOfRow(state.stored);
  return {
    ...state,
    run: outlineOf<RunEnvelope>(latest),
    finalEvent: state.final_event ?? latest,
    hasUsage: state.final_event !== null,
    frames,
    steps: steps.map(({ envelope }) => envelope),
    watermark: { max_seq: frames.at(-1)?.seq ?? null, frames: frames.length, steps_hash: hash.digest('hex') },
  };
}

/** `moved` means the run changed or was sealed meanwhile, so nothing was done. `unchanged` means nothing was new. */
export type SealOutcome = 'sealed' | 'unchanged' | 'moved';

/** Commits a revision. Its last draft must be the seal. */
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
