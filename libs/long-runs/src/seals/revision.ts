import { draftOf, LIMITS, parseJsonBody, RUNFEED_ITSELF } from '#protocol';
import type { Draft, RawJson, RunEnvelope, SealEnvelope } from '#protocol';
import { withinRun } from '../run-life.js';
import type { NativeFrameRow } from '../run-store.js';
import { splitItem } from './split-item.js';
import type { StepContent } from './step-items.js';
import type { SealedText } from './text-items.js';
import { translate, type Translation } from './translate.js';
import { usageOf, type SealedRun, type Usage } from './usage.js';

export interface SealState extends SealedRun {
  run: RunEnvelope;
  /** The revision of the latest seal, or 0 if there is none. */
  revision: number;
  /** The envelope of the latest seal. */
  seal: string | null;
  canonicalBytes: number;
  expectedFrames: number | null;
  /** The text channels that have had text. */
  channels: string[];
  /** The time since the run finished, or since its last step or native frame if that came later. */
  quietSeconds: number;
}

export interface SealInput extends SealState {
  /** The native frames, ordered by seq. */
  frames: NativeFrameRow[];
  /** The steps' envelopes, ordered by index. */
  steps: string[];
  /** This is computed from exactly what was read, so the seal notices even an edit that was since undone. */
  watermark: SealEnvelope['watermark'];
}

export interface Revision {
  degraded: boolean;
  /** Whether native frames that may still arrive would make it better. */
  awaitsFrames: boolean;
  usage: Usage;
  /** The revision's events, followed by its seal. */
  batches: Draft[][];
}

/** A revision's size is limited because it commits as a whole, and its workspace's writers wait meanwhile. */
const MAX_EVENTS = 50_000;

/** The space reserved for the fields that a canonical envelope adds to those of its run. */
const OWN_FIELDS_BYTES = 512;

function contentOf(envelope: string): StepContent {
  const { index, name, status, data } = parseJsonBody(envelope) as Omit<StepContent, 'data'> & { data?: RawJson };
  return { index, name, status, data: data?.text };
}

/** Seqs count from 0 or from 1, so a lost frame 0 shows only if the finish gave the number of frames. */
function countMissing({ frames, watermark, expectedFrames }: SealInput): number {
  const bySeq = (watermark.max_seq ?? 0) + (frames[0]?.seq === 0 ? 1 : 0);
  return Math.max(bySeq, expectedFrames ?? 0) - frames.length;
}

export function translateRun(input: SealInput): Translation {
  const isWhole = countMissing(input) === 0 && (input.frames[0]?.seq === 0 || Boolean(input.expectedFrames));
  return translate(input.frames, input.steps.map(contentOf), isWhole);
}

/** A run that failed or was cancelled may well stop in the middle of a response. One that succeeded does not. */
function lacksFrames(input: SealInput, { lacksStart, lacksEnd }: Translation): boolean {
  const cutShort = lacksEnd && input.run.entry.status === 'success' && input.expectedFrames === null;
  return countMissing(input) > 0 || lacksStart || cutShort;
}

/** Keeps each batch within the limits of a request, which is what the relay and retention are sized for. */
function inBatches(drafts: Draft[]): Draft[][] {
  const batches: Draft[][] = [];
  let bytes = 0;
  for (const draft of drafts) {
    const batch = batches.at(-1);
    const size = Buffer.byteLength(draft.body);
    const fits = batch && batch.length < LIMITS.batchItems && bytes + size <= LIMITS.bodyBytes;
    if (fits) batch.push(draft);
    else batches.push([draft]);
    bytes = fits ? bytes + size : size;
  }
  return batches;
}

/** Returns the events of the next revision. Text comes last, after the steps that led to it. */
export function draftRevision(input: SealInput, translation: Translation, text: SealedText): Revision {
  const awaitsFrames = lacksFrames(input, translation);
  const verdict = {
    degraded: awaitsFrames || translation.unknownFrames > 0 || text.isPartial,
    missing_frames: countMissing(input),
    unknown_frames: translation.unknownFrames,
    missing_text: text.isPartial || undefined,
  };
  const common = withinRun(RUNFEED_ITSELF, input.run);
  const revision = input.revision + 1;
  const room = LIMITS.eventBytes - OWN_FIELDS_BYTES - Buffer.byteLength(JSON.stringify(common));
  const drafts = [...translation.items, ...text.items].flatMap(({ kind, data: whole }, index) =>
    splitItem(whole, room).map((data, part, { length: parts }) =>
      draftOf({ ...common, type: 'canonical', kind, revision, index, part, parts, data }),
    ),
  );
  if (drafts.length > MAX_EVENTS) throw new Error(`This run would give more than ${MAX_EVENTS} canonical events.`);
  const usage = usageOf(translation.items, input.finalEvent);
  const seal = { revision, events: drafts.length, ...verdict, ...usage, watermark: input.watermark };
  drafts.push(draftOf({ ...common, type: 'canonical.complete', ...seal }));
  return { degraded: verdict.degraded, awaitsFrames, usage, batches: inBatches(drafts) };
}
