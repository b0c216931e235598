import { z } from 'zod';
import { count, name } from './fields.js';

export const droppedInput = z.strictObject({
  count: count.min(1).max(1e9).describe('How many writes the client has given up since its last report.'),
  idempotency_key: name.describe('A repeat within 24 hours is not counted again.'),
});

export type DroppedInput = z.output<typeof droppedInput>;
export const deploymentReply = z.object({
  run_retention_seconds: z
    .number()
    .describe("How long runs are kept: the workspace's own time, or else the deployment's."),
  event_retention_seconds: z.number().describe('How long events are kept, likewise.'),
  trace_url: z
    .string()
    .nullable()
    .describe('Where a trace is shown, with {trace_id} and perhaps {span_id} to fill in.'),
});

export type DeploymentInfo = z.output<typeof deploymentReply>;
