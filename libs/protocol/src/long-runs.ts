import { z } from 'zod';
import { count, name, nextCursor, time } from './fields.js';
import { LIMITS } from './limits.js';
import { canonicalEnvelope, sealEnvelope, stepEnvelope } from './log/envelope.js';
import { FINAL_STATUSES, id, RUN_STATUSES, givenShape } from './log/field-schemas.js';
import type { AppEnvelope, CanonicalEnvelope, RunEnvelope, SealEnvelope, StepEnvelope } from './log/envelope.js';
import type { CancelEnvelope, HiddenEnvelope, ProgressEnvelope, SignalEnvelope } from './log/envelope.js';
import { wholeNumber, workspaceQuery } from './log/queries.js';
import type { Run } from './log/replies.js';
import { runInput } from './log/writes.js';

export const stepInput = z
  .strictObject({
    index: count.max(LIMITS.stepsPerRun - 1).describe('The same index again revises the step.'),
    name,
    status: z.enum(RUN_STATUSES),
    data: z.unknown().optional().describe('Any JSON. It reads back as the same value.'),
    idempotency_key: runInput.shape.idempotency_key,
    traceparent: runInput.shape.traceparent,
  })
  .meta({ id: 'StepInput' });

export const finishInput = z
  .strictObject({
    ...givenShape('finish'),
    idempotency_key: runInput.shape.idempotency_key,
    status: z.enum(FINAL_STATUSES),
    native_frames: count.nullish().describe('How many native frames the run sent, so that a lost last one is noticed.'),
    text_lost: z.boolean().nullish().describe('Says that some deltas could not be sent.'),
  })
  .meta({ id: 'FinishInput' });

export const waitInput = z
  .strictObject({
    seconds: z.number().min(0).max(LIMITS.waitSeconds).describe("The run's timeout begins only after this long."),
    keep_keys: z
      .array(name)
      .max(LIMITS.keysPerWait)
      .nullish()
      .describe('Idempotency keys of starts. Their 24 hours also begin only after the wait.'),
  })
  .meta({ id: 'WaitInput' });

export const takeInput = z
  .strictObject({
    started_at: time.describe("When the work begins. It replaces the run's start. A repeat must give the same."),
    timeout_seconds: runInput.shape.timeout_seconds,
  })
  .meta({ id: 'TakeInput' });

export const handoverReply = z.object({
  status: z.enum(RUN_STATUSES),
  code: z.string().optional(),
  waiting: z.boolean().describe('Whether the run is running, and no process has taken it.'),
  cancelled: z.boolean().describe('Whether there is a cancel that no other process has acted on.'),
  cancel_reason: z.string().optional(),
});

export const DEFAULT_TEXT_CHANNEL = 'text';

export const deltaInput = z
  .strictObject({
    offset: count.describe('The UTF-8 bytes of this channel that come before this text.'),
    text: z
      .string()
      .refine((text) => text.isWellFormed(), 'Must not hold half a surrogate pair. Send it with its other half.'),
    channel: name.nullish().describe(`"${DEFAULT_TEXT_CHANNEL}" by default.`),
  })
  .meta({ id: 'DeltaInput' });

export const deltasQuery = workspaceQuery.extend({
  stored_bytes: wholeNumber
    .pipe(z.number().max(LIMITS.textBytes, 'Must be the stored_bytes of an earlier reply.'))
    .optional()
    .describe('From the last reply. If less is stored now, the answer is 409 text_lost.'),
});

export const deltasReply = z.object({
  stored_bytes: count.optional().describe("The size of the run's stored text. It only grows, unless Redis loses some."),
});

export const nativeInput = z
  .strictObject({
    provider: name
      .regex(/^[\w .:/@-]*$/, 'Use only letters, digits, spaces and "_.:/@-".')
      .describe('Who sent the frame, such as "openai" or "azure". Its format is recognised from the frame.'),
    seq: count.describe("The frame's place in the run, counted from 0 or from 1."),
    frame: z.unknown().refine((frame) => frame !== undefined, "Missing. Send the data of the provider's event."),
  })
  .meta({ id: 'NativeInput' });

const nativeFrame = z.object({ run_id: id, provider: z.string(), seq: count, frame: z.unknown() });

export const nativeStoredReply = z.object({
  stored: count.describe('The frames of this request that were new.'),
  native_count: count.describe('All that the run has now.'),
});
export const nativeReply = z.object({ frames: z.array(nativeFrame), next_cursor: nextCursor });
export const stepsReply = z.object({ steps: z.array(stepEnvelope), next_cursor: nextCursor });
export const canonicalReply = z.object({
  events: z.array(canonicalEnvelope),
  seal: sealEnvelope.nullable().describe('Null until the run is sealed. Start over if its revision changes.'),
  next_cursor: nextCursor,
});

export type StepInput = z.output<typeof stepInput>;
export type FinishInput = z.output<typeof finishInput>;
export type WaitInput = z.output<typeof waitInput>;
export type TakeInput = z.output<typeof takeInput>;
export type HandoverReply = z.output<typeof handoverReply>;
export type DeltasQuery = z.output<typeof deltasQuery>;
export type DeltasStored = z.output<typeof deltasReply>;
export type DeltaInput = z.output<typeof deltaInput>;
export type NativeInput = z.output<typeof nativeInput>;
export type NativeFrame = z.output<typeof nativeFrame>;
export type NativeStored = z.output<typeof nativeStoredReply>;
export type StepList = z.output<typeof stepsReply>;
export type CanonicalList = z.output<typeof canonicalReply>;

export interface ChannelText {
  channel: string;
  text: string;
  /** The offset at which the text channel's next delta starts. */
  end: number;
}

export interface RunSnapshot extends Run {
  /** The latest revision of each step, ordered by index. */
  steps: StepEnvelope[];
  texts: ChannelText[];
  /** Whether some of the run's text is lost, or no longer kept. */
  partial: boolean;
  /** The native frames, ordered by seq. This is empty while a seal covers all of them. */
  native: NativeFrame[];
  native_count: number;
  /** The events of the sealed revision. */
  canonical: CanonicalEnvelope[];
  seal: SealEnvelope | null;
  /** Whether steps, canonical events or native frames were omitted for size. The paginated API returns them all. */
  truncated: boolean;
}

export interface ThreadSnapshot {
  /** The log's head. Every later frame from the log has a higher seq. */
  seq: number;
  /** The newest runs and app events, oldest first. */
  runs: RunSnapshot[];
  events: AppEnvelope[];
  /** The signals to its runs, oldest first. They count as events toward the limit. Absent if there are none. */
  signals?: SignalEnvelope[];
  /** Whether there are older runs or events. */
  has_more: boolean;
}

/** The deltas of a text channel arrive in order and never overlap. One that follows lost text is `partial`. */
export interface Delta {
  run_id: string;
  channel: string;
  offset: number;
  text: string;
  partial?: true;
}

/** The data of each named SSE frame in the stream of a thread or a run. */
export interface ThreadFrames {
  snapshot: ThreadSnapshot;
  run: RunEnvelope;
  step: StepEnvelope;
  progress: ProgressEnvelope;
  'cancel-requested': CancelEnvelope;
  signal: SignalEnvelope;
  app: AppEnvelope;
  delta: Delta;
  native: NativeFrame;
  done: RunEnvelope;
  hidden: HiddenEnvelope;
  canonical: CanonicalEnvelope;
  'canonical-complete': SealEnvelope;
}

/** Tells a client to fetch a resource again. For a run, `resource` is "run". */
export interface ChangeHint {
  resource: string;
  resource_id: string;
}

/** An item comes from a provider's native frames, from the step with this index, or from this channel's deltas. */
type Origin = { provider: string } | { step: number } | { channel: string; partial?: true };

/** Every value is flat, and nested content is JSON text, so that any item can be split by cutting its strings. */
export interface CanonicalData {
  message: { role: string; text: string; refusal?: string; citations?: string };
  /** `compaction` marks the summary with which the provider replaced the conversation so far. */
  reasoning: { text: string; signature?: string; encrypted?: string; compaction?: true };
  /** `arguments` is the text that the model wrote, which after an error may not be whole JSON. */
  tool_call: { call_id: string; name: string; arguments: string };
  /** `name` is that of the step that answered a provider's call. `status` marks the data of a step that never ended. */
  tool_result: { call_id: string; text: string; is_error?: boolean; name?: string; status?: 'running' };
  /** Ends each response. `input_tokens` includes the cached ones, and `output_tokens` those of reasoning. */
  usage: {
    response_id?: string;
    model?: string;
    /** The model that was asked first, if `model` answered in its place. */
    fallback_from?: string;
    stop_reason?: string;
    input_tokens?: number;
    output_tokens?: number;
    cached_input_tokens?: number;
    cache_write_tokens?: number;
    reasoning_tokens?: number;
    /** The provider's counts for each pass, as JSON text, if it compacted or used other models too. */
    iterations?: string;
  };
  /** `details` holds the provider's further fields, as JSON text. */
  error: { message: string; code?: string; details?: string };
  /** A step that is no tool's. `text` is its data, as JSON text. */
  step: { name: string; status: StepEnvelope['status']; text?: string };
  /** What fits no other kind, as JSON text in the provider's shape. `deltas` lists what came for it afterwards. */
  other: { type: string; json: string; deltas?: string };
}

/** One thing that happened in a run, in a provider-neutral form. `choice` is set for all but a response's first. */
export type CanonicalItem = {
  [Kind in keyof CanonicalData]: { kind: Kind; data: CanonicalData[Kind] & Origin & { choice?: number } };
}[keyof CanonicalData];
