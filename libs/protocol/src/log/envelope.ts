import { z } from 'zod';
import { count } from '../fields.js';
import { RESOURCE_AUDIT_TYPES } from '../resources/index.js';
import { envelopeShape, FINAL_RUN_TYPES, id, instant, progress, RUN_STATUSES } from './field-schemas.js';

export const AUDIT_TYPES = [
  ...RESOURCE_AUDIT_TYPES,
  'log.recovered',
  'workspace.purged',
  'writes.dropped',
  'subject.erasure_requested',
  'subject.erased',
  'event.erased',
  'job.retried',
  'set_aside.replayed',
  'set_aside.discarded',
  'tokens.revoked',
  'session.started',
  'session.ended',
  'person.lapsing',
  'person.handed_over',
  'webhook.tested',
  'webhook.dead_letters_retried',
  'webhook.dead_letter_deleted',
  'webhook.stalled',
  'webhook.disabled',
  'consumer.dead_letters_retried',
  'consumer.dead_letter_deleted',
  'consumer.stalled',
  'alert.fired',
  'alert.resolved',
] as const;
export type AuditType = (typeof AUDIT_TYPES)[number];

/** The events by which others steer a running run. */
export const CONTROL_TYPES = ['run.cancel_requested', 'run.signal'] as const;

export const CANONICAL_KINDS = [
  'message',
  'reasoning',
  'tool_call',
  'tool_result',
  'usage',
  'error',
  'step',
  'other',
] as const;

const base = z.object({
  seq: count.describe(
    "The event's place in its workspace's log. It jumps only where PostgreSQL may have lost commits.",
  ),
  id,
  ts: instant.describe('The time of the commit.'),
  workspace_id: z.string(),
  actor: z.string().describe('The key that wrote it.'),
  visible_to: z.array(z.string()).describe('Subjects that may see it: ["*"] is everyone, [] is admins only.'),
  run_id: id.optional(),
  thread_id: z.string().optional(),
  traceparent: z.string().optional().describe('The W3C trace context of the call that wrote it.'),
  position: count.optional().describe('Only when read across all workspaces: the cursor of that feed.'),
});

export const runEntry = z.object({ ...envelopeShape('entry'), status: z.enum(RUN_STATUSES), key_name: z.string() });

export const runEnvelope = base.extend({
  type: z.enum([...FINAL_RUN_TYPES, 'run.started']),
  run_id: id,
  ...envelopeShape('run'),
  source: z.string(),
  entry: runEntry,
});

export const stepEnvelope = base.extend({
  type: z.literal('run.step'),
  run_id: id,
  index: count.describe('A later event with the same index revises the step.'),
  name: z.string(),
  status: z.enum(RUN_STATUSES),
  data: z.unknown().optional(),
});

const progressEnvelope = base.extend({ type: z.literal('run.progress'), run_id: id, ...progress.shape });

const hiddenEnvelope = base.extend({
  type: z.literal('run.hidden').describe("Only with follow_runs: the run has ended, and left the token's filter."),
  run_id: id,
});

const control = base.extend({
  run_id: id,
  started_by: z.string().describe('The key that started the run.'),
  subject: z.string().optional().describe('The subject of the token that sent it.'),
});

const cancelEnvelope = control.extend({ type: z.literal('run.cancel_requested'), reason: z.string().optional() });

export const signalEnvelope = control.extend({
  type: z.literal('run.signal'),
  name: z.string(),
  data: z.unknown().optional(),
});

export const canonicalEnvelope = base.extend({
  type: z.literal('canonical'),
  run_id: id,
  kind: z.enum(CANONICAL_KINDS),
  revision: count,
  index: count.describe("The item's place in its revision, from 0."),
  part: count.describe('From 0. The parts of an item share its index, and their strings of one name are to be joined.'),
  parts: count,
  data: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])),
});

export const sealEnvelope = base.extend({
  type: z.literal('canonical.complete'),
  run_id: id,
  revision: count.describe('From 1. The highest replaces all before it.'),
  events: count.describe('How many canonical events this revision has.'),
  degraded: z.boolean().describe('Whether the record lacks something: see the next three fields.'),
  missing_frames: count.describe('As far as their seqs tell.'),
  unknown_frames: count.describe('Frames that were not translated whole. They stay among the native frames.'),
  missing_text: z.boolean().optional().describe("Set if some of the deltas' text is lost, and the record may need it."),
  measures: z.record(z.string(), count).optional().describe("The token counts that it adds to its run's measures."),
  model: z.string().optional().describe('The value that it gives to the label "model" of its run.'),
  watermark: z.object({ max_seq: count.nullable(), frames: count, steps_hash: z.string() }),
});

export const appEnvelope = base.extend({ type: z.literal('app'), name: z.string(), data: z.unknown().optional() });

const changeEnvelope = base.extend({ type: z.literal('change'), resource: z.string(), resource_id: z.string() });

const auditEnvelope = base.extend({
  type: z.enum(AUDIT_TYPES),
  name: z.string().optional().describe('The key, subject, workspace or other thing that the event is about.'),
  data: z.record(z.string(), z.unknown()).optional(),
});

export const envelope = z
  .discriminatedUnion('type', [
    runEnvelope,
    stepEnvelope,
    progressEnvelope,
    cancelEnvelope,
    signalEnvelope,
    hiddenEnvelope,
    canonicalEnvelope,
    sealEnvelope,
    appEnvelope,
    changeEnvelope,
    auditEnvelope,
  ])
  .meta({ id: 'Envelope', description: 'An event of Runfeed. Skip types and fields that you do not know.' });

export type Envelope = z.output<typeof envelope>;
export type RunEnvelope = z.output<typeof runEnvelope>;
/** The fields of a run that come before its labels and its entry. */
export type RunHead = Omit<RunEnvelope, 'labels' | 'entry'>;
export type StepEnvelope = z.output<typeof stepEnvelope>;
export type RunProgress = z.output<typeof progress>;
export type ProgressEnvelope = z.output<typeof progressEnvelope>;
export type CancelEnvelope = z.output<typeof cancelEnvelope>;
export type SignalEnvelope = z.output<typeof signalEnvelope>;
export type HiddenEnvelope = z.output<typeof hiddenEnvelope>;
export type CanonicalEnvelope = z.output<typeof canonicalEnvelope>;
export type SealEnvelope = z.output<typeof sealEnvelope>;
export type AppEnvelope = z.output<typeof appEnvelope>;

/** The schema is generated in input mode, which allows unknown fields, because later releases may add some. */
export function envelopeJsonSchema(): object {
  return z.toJSONSchema(envelope, { io: 'input' });
}
