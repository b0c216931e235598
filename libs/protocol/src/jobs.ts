import { z } from 'zod';
import { count } from './fields.js';
import { id, instant } from './log/field-schemas.js';
import { listQuery } from './log/queries.js';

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

export const jobsQuery = listQuery.extend({ state: z.enum(JOB_STATES).optional() });

export type Job = z.output<typeof jobReply>;
