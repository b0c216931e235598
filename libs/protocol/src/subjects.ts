// What an admin does when a customer leaves.
import { z } from 'zod';
import { count, subject } from './fields.js';
import { jobReply } from './jobs.js';
import { LIMITS } from './limits.js';
import { isLabelFilter } from './log/filters.js';
import { filterParameterFields, flag, withFilters, workspaceQuery } from './log/queries.js';
import { callsFor } from './resources/description.js';
import { runFileFields } from './run-exports.js';

const subjects = z
  .array(subject)
  .min(1, 'Name at least one subject.')
  .max(LIMITS.subjectsPerErasure, `More than ${LIMITS.subjectsPerErasure} subjects.`);

const KEEP_SHARED = 'What other subjects may see too is kept, and only loses the names of these.';

const erasureInput = z.strictObject({
  subjects,
  keep_shared: z.boolean().nullish().describe(KEEP_SHARED),
  dry_run: z.boolean().nullish().describe('Changes nothing, and counts the runs.'),
});

const names = z.array(z.string());

const namedBy = z
  .object({ alerts: names, webhooks: names, consumers: names, exports: names })
  .describe('Those that run as one of the subjects, or whose filter names one. An erasure leaves them as they are.');

const erasureReply = z.object({
  jobs: z.array(jobReply).describe('One for each subject, and none in a dry run.'),
  runs: count.optional().describe('In a dry run: the runs that name any of the subjects.'),
  shared_runs: count.optional().describe('In a dry run: how many of those others may see. keep_shared keeps them.'),
  named_by: namedBy,
});

export const subjectCalls = callsFor(
  { role: 'admin' },
  {
    erase: {
      method: 'DELETE',
      path: '/v1/subjects/:subject',
      summary: "Erase a subject's events and runs, and end its tokens",
      params: { subject },
      query: workspaceQuery.extend({ keep_shared: flag.optional().describe(KEEP_SHARED) }),
      reply: jobReply.extend({ named_by: namedBy }),
      result: 'The job that does it.',
      status: 202,
    },
    eraseAll: {
      method: 'POST',
      path: '/v1/subjects/erase',
      summary: 'Erase several subjects together, or count what that would erase',
      body: erasureInput,
      reply: erasureReply,
      status: 202,
    },
  },
);

/** The subjects are spelled like the filter of that name. */
export const subjectsExportQuery = withFilters(
  workspaceQuery.extend({
    ...runFileFields,
    subject: filterParameterFields.subject,
    'subject[]': filterParameterFields['subject[]'],
  }),
).check(({ value, issues }) => {
  const [message] = subjects.safeParse(value.subject ?? []).error?.issues.map((issue) => issue.message) ?? [];
  if (message) issues.push({ code: 'custom', path: ['subject'], message, input: value.subject });
  const keys = Object.keys(value).filter(isLabelFilter);
  if (keys.length > 0) issues.push({ code: 'unrecognized_keys', keys, input: value });
});

export type SubjectsExportQuery = z.output<typeof subjectsExportQuery>;
export type ErasureInput = z.output<typeof erasureInput>;
export type ErasureReply = z.output<typeof erasureReply>;
