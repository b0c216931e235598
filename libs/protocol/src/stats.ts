import { z } from 'zod';
import { count } from './fields.js';
import { instant } from './log/field-schemas.js';
import { FILTER_NAMES, FILTERS, type FIELDS, type FieldsWith } from './log/field-table.js';
import { isLabelFilter, LABEL_PREFIX, type LabelFilter } from './log/filters.js';
import { filterParameterFields, flag, labelKey, lengthOf, moment, once, pageSize } from './log/queries.js';
import { withFilters, workspaceQuery } from './log/queries.js';
import { resumeSeq } from './log/replies.js';

export type GroupField = (typeof FIELDS)[FieldsWith<{ groups: true }>]['filter'] | 'workspace' | LabelFilter;

export const GROUP_FIELDS = [...FILTER_NAMES.filter((name) => FILTERS[name].groups), 'workspace'];

const MAX_GROUP_FIELDS = 3;

function isGroupField(field: string): field is GroupField {
  if (isLabelFilter(field)) return labelKey.safeParse(field.slice(LABEL_PREFIX.length)).success;
  return GROUP_FIELDS.includes(field);
}

const groupBy = z
  .union([z.string(), z.array(z.string())])
  .transform((given) => [
    ...new Set([given].flat().flatMap((fields) => fields.split(',').map((field) => field.trim()))),
  ])
  .pipe(
    z
      .array(z.string().refine(isGroupField, `Use ${GROUP_FIELDS.join(', ')} or label.<key>.`))
      .max(MAX_GROUP_FIELDS, `At most ${MAX_GROUP_FIELDS} fields.`),
  )
  .transform((fields) => fields.filter(isGroupField));

export const statsQuery = withFilters(
  workspaceQuery.extend({
    since: moment
      .optional()
      .describe('Runs that ended at this time or later; an hour before until by default. Also -15m, -24h or -7d.'),
    until: moment.optional().describe('Runs that ended before this time; now by default.'),
    bucket: once
      .transform((text) => lengthOf(text) ?? 0)
      .refine((length) => length > 0, 'Must be a length such as 30s, 1m, 1h or 1d.')
      .optional()
      .describe('Also counts by time, in buckets of this length, such as 1m, 1h or 1d.'),
    group_by: groupBy.optional().describe(`Up to three of ${GROUP_FIELDS.join(', ')} and label.<key>.`),
    trend: flag.optional().describe('Gives each group its count in each bucket.'),
    limit: pageSize.optional().describe('The most groups; 100 by default.'),
    ...filterParameterFields,
  }),
);

const percentile = z.number().nullable().describe('Within 2%, of the runs that have a duration. Null if none has.');

const summary = z.object({
  count,
  errors: count,
  cancelled: count,
  p50_ms: percentile,
  p95_ms: percentile,
  p99_ms: percentile,
});

export const statsReply = z
  .object({
    since: instant,
    until: instant,
    resume_seq: resumeSeq,
    total: summary,
    groups: z
      .array(
        summary.extend({
          key: z.record(z.string(), z.string().nullable()),
          trend: z.array(count).optional().describe("The group's count in each of the buckets, if that was asked for."),
        }),
      )
      .describe('Largest first.'),
    has_more: z.boolean().describe('Whether there are more groups.'),
    buckets: z.array(summary.extend({ start: instant })).describe('Oldest first, empty ones included.'),
  })
  .meta({ id: 'Stats' });

export type StatsQuery = z.output<typeof statsQuery>;
export type Stats = z.output<typeof statsReply>;
export type Summary = z.output<typeof summary>;
