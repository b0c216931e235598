import { z } from 'zod';
import { AUDIT_TYPES, RUN_STATUSES } from '../event-types.js';
import { count } from './fields.js';

export const instant = z.string().meta({ format: 'date-time' });
export const id = z.string().meta({ format: 'uuid' });

const base = z.object({
  seq: count.describe("The event's place in its workspace's log. It has no gaps."),
  id,
  ts: instant.describe('The time of the commit.'),
  workspace_id: z.string(),
  actor: z.string().describe('The key that wrote it.'),
  visible_to: z.array(z.string()).describe('Subjects that may see it: ["*"] is everyone, [] is admins only.'),
  run_id: id.optional(),
  thread_id: z.string().optional(),
  traceparent: z.string().optional().describe('The W3C trace context of the request that wrote it.'),
  position: count.optional().describe('Only when read across all workspaces: the cursor of that feed.'),
});

export const runEntry = z.object({
  status: z.enum(RUN_STATUSES),
  rows: count.optional(),
  duration_ms: z.number().optional(),
  error: z.string().optional(),
  code: z.string().optional(),
  started_at: instant.optional(),
  key_name: z.string(),
});

export const runEnvelope = base.extend({
  type: z.enum(['query.run', 'run.finished']),
  run_id: id,
  source: z.string(),
  name: z.string().optional(),
  kind: z.string().optional(),
  query: z.string().optional(),
  version: count.optional(),
  connection_name: z.string().optional(),
  labels: z.record(z.string(), z.string()).optional(),
  entry: runEntry,
});

const appEnvelope = base.extend({ type: z.literal('app'), name: z.string(), data: z.unknown().optional() });

const changeEnvelope = base.extend({ type: z.literal('change'), resource: z.string(), resource_id: z.string() });

const auditEnvelope = base.extend({
  type: z.enum(AUDIT_TYPES),
  name: z.string().optional().describe('The key, subject or workspace that the event is about.'),
  data: z.record(z.string(), z.unknown()).optional(),
});

export const envelope = z
  .discriminatedUnion('type', [runEnvelope, appEnvelope, changeEnvelope, auditEnvelope])
  .meta({ id: 'Envelope', description: 'An event of Runfeed. Skip types and fields that you do not know.' });

export type Envelope = z.output<typeof envelope>;
export type RunEnvelope = z.output<typeof runEnvelope>;

/** Generated as for input, which leaves objects open: later releases add fields. */
export function envelopeJsonSchema(): object {
  return z.toJSONSchema(envelope, { io: 'input' });
}
