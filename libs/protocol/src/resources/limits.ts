import { z } from 'zod';
import { count } from '../fields.js';
import { callsFor } from './description.js';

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
  event_retention_seconds: limit(1, CENTURY, "How long events are kept, in place of the deployment's own time."),
  run_retention_seconds: limit(1, CENTURY, "How long runs are kept, in place of the deployment's own time."),
});

export type Limits = z.output<typeof limitsInput>;
export const NO_LIMITS: Limits = limitsInput.parse({});

export const limitsReply = z
  .object(Object.fromEntries(Object.keys(NO_LIMITS).map((name) => [name, count.nullable()])))
  .meta({ id: 'Limits' }) as z.ZodType as z.ZodType<Limits>;

const ofWorkspace = {
  path: '/v1/workspaces/:id/limits',
  reply: limitsReply,
  isGlobal: true,
  hasEtagInHeader: true,
} as const;

export const limits = {
  calls: callsFor(
    { role: 'operator' },
    {
      get: { ...ofWorkspace, method: 'GET', summary: "Get a workspace's limits", result: 'null is no limit.' },
      save: {
        ...ofWorkspace,
        method: 'PUT',
        summary: "Replace a workspace's limits",
        body: limitsInput,
        result: 'The limits; one that was left out is lifted.',
        audit: 'workspace.limits_set',
      },
    },
  ),
};
