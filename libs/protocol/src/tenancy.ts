import { z } from 'zod';
import { count, name } from './fields.js';
import { id, instant } from './log/field-schemas.js';
import { listQuery } from './log/queries.js';

const limit = (min: number, max: number, about: string) =>
  z
    .int()
    .min(min)
    .max(max)
    .nullish()
    .transform((value) => value ?? null)
    .describe(about);

const CENTURY = 36_500 * 86_400;

export const limitsInput = z.strictObject({
  writes_per_second: limit(1, 1e9, 'Events and runs a second, over all cores.'),
  max_streams: limit(0, 1e9, 'Open streams, over all gateways.'),
  max_streams_per_key: limit(0, 1e9, 'Open streams of one key, over all gateways.'),
  event_retention_seconds: limit(1, CENTURY, "In place of the deployment's own."),
  run_retention_seconds: limit(1, CENTURY, "In place of the deployment's own."),
});

export type Limits = z.output<typeof limitsInput>;
export const NO_LIMITS: Limits = limitsInput.parse({});

export const limitsReply = z
  .object(Object.fromEntries(Object.keys(NO_LIMITS).map((name) => [name, count.nullable()])))
  .meta({ id: 'Limits' });

export const usageReply = z.object({
  workspace_id: z.string(),
  events_written: count.describe('Since the workspace was created. It only grows.'),
  bytes_written: count.describe('Of their envelopes.'),
  events_kept: count,
  writes_dropped: count.describe('Writes that clients have reported as given up. It only grows.'),
  open_streams: count.describe('Over all gateways, as of a moment ago.'),
  keys: count.describe('Those that are not revoked.'),
  limits: limitsReply,
});

export const droppedInput = z.strictObject({
  count: count.min(1).max(1e9).describe('How many writes the client has given up since its last report.'),
  idempotency_key: name.describe('A repeat within 24 hours is not counted again.'),
});

const JOB_STATES = ['pending', 'dead'] as const;

export const jobReply = z
  .object({
    id,
    kind: z.enum(['erase_subject', 'purge_workspace', 'seal_run', 'test_webhook', 'run_export']),
    workspace_id: z.string(),
    run_id: id.optional().describe('The run that is to be sealed.'),
    state: z.enum(JOB_STATES),
    attempts: count,
    error: z.string().nullable().describe('Why the last attempt failed.'),
    created_at: instant,
  })
  .meta({ id: 'Job' });

export const jobsReply = z.object({ jobs: z.array(jobReply), next_cursor: z.string().nullable() });
export const jobsQuery = listQuery.extend({ state: z.enum(JOB_STATES).optional() });

export type Usage = Omit<z.output<typeof usageReply>, 'limits'> & { limits: Limits };
export type DroppedInput = z.output<typeof droppedInput>;
export type Job = z.output<typeof jobReply>;
export type JobList = z.output<typeof jobsReply>;
export type JobsQuery = z.output<typeof jobsQuery>;

export const deploymentReply = z.object({
  run_retention_seconds: z
    .number()
    .describe("How long runs are kept: the workspace's own time, or else the deployment's."),
  trace_url: z
    .string()
    .nullable()
    .describe('Where a trace is shown, with {trace_id} and perhaps {span_id} to fill in.'),
});

export type DeploymentInfo = z.output<typeof deploymentReply>;
