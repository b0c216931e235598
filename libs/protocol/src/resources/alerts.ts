import { z } from 'zod';
import { count, slug } from '../fields.js';
import { LIMITS } from '../limits.js';
import { FINAL_RUN_TYPES, instant } from '../log/field-schemas.js';
import { conditionsOf, holds, type Condition } from '../log/filters.js';
import { filterInput, filterReply } from '../log/queries.js';
import { etag, resource } from './description.js';

const ALERT_METRICS = ['count', 'errors', 'error_rate', 'p95_ms'] as const;
export type AlertMetric = (typeof ALERT_METRICS)[number];

const alertFields = z.strictObject({
  filter: filterInput.nullish().describe('The finished runs that it counts.'),
  metric: z.enum(ALERT_METRICS).describe('error_rate is from 0 to 1.'),
  above: z.number().min(0).nullish().describe('It fires on a greater value. Give this or below.'),
  below: z.number().min(0).nullish().describe('It fires on a lesser value.'),
  window_seconds: count
    .min(1)
    .max(LIMITS.alertWindowSeconds, `Longer than ${LIMITS.alertWindowSeconds / 86_400} days.`)
    .describe('It counts the runs that ended within this time.'),
  min_count: count.nullish().describe('It does not fire on fewer runs than this.'),
});

type Fault = [field: string, detail: string];

function thresholdFault({ metric, above, below, min_count }: AlertInput): Fault | undefined {
  if (above == null && below == null) return ['above', 'Give a threshold: either above or below.'];
  if (above != null && below != null) return ['below', 'Contradicts above. For both bounds, make two alerts.'];
  if (below === 0) return ['below', 'No value is below 0. To catch a job that did not run, use count below 1.'];
  if (metric === 'error_rate' && above != null && above >= 1)
    return ['above', 'An error_rate is never above 1. For 5%, give 0.05.'];
  if (metric === 'error_rate' && below != null && below > 1)
    return ['below', 'An error_rate is never above 1. For 5%, give 0.05.'];
  if (metric === 'count' && below != null && min_count)
    return ['min_count', 'It would keep this alert from firing when nothing runs. Leave it out.'];
  return undefined;
}

/** Finds a filter with which the value could never change. */
function filterFault({ metric, filter }: AlertInput): Fault | undefined {
  const { type, status, cause } = filter ?? {};
  const isFinal = (condition: Condition): boolean =>
    FINAL_RUN_TYPES.some((final) => holds(condition, { type: final, visible_to: [] }));
  if (!conditionsOf({ type }).every(isFinal))
    return ['filter.type', `An alert counts finished runs, whose types are ${FINAL_RUN_TYPES.join(', ')}.`];
  if (status?.includes('running')) return ['filter.status', 'An alert counts finished runs only. Leave out running.'];
  if (metric !== 'errors' && metric !== 'error_rate') return undefined;
  if (status && !status.includes('error')) return ['filter.status', `Without error, ${metric} is always 0.`];
  if (metric === 'error_rate' && (cause || status?.every((each) => each === 'error')))
    return [`filter.${cause ? 'cause' : 'status'}`, 'Only failed runs match, so the rate is always 1. Use errors.'];
  return undefined;
}

const alertInput = alertFields
  .superRefine((input, context) => {
    for (const [field, message] of [thresholdFault(input), filterFault(input)].filter((fault) => fault !== undefined))
      context.addIssue({ code: 'custom', path: field.split('.'), message });
  })
  .meta({ id: 'AlertInput' });

const alertReply = z
  .object({
    name: z.string(),
    workspace_id: z.string(),
    filter: filterReply,
    metric: z.enum(ALERT_METRICS),
    above: z.number().nullable(),
    below: z.number().nullable(),
    window_seconds: count,
    min_count: count.nullable(),
    state: z.enum(['ok', 'firing']),
    value: z.number().nullable().describe('At its last evaluation.'),
    note: z.string().nullable().describe('Why it cannot be judged at present, if so.'),
    evaluated_at: instant.nullable().describe('The end of the window that it last looked at.'),
    changed_at: instant.nullable().describe('When it last fired or resolved.'),
    url: z.string().describe("The console's view of its runs."),
    etag,
  })
  .meta({ id: 'Alert' });

export const alerts = resource(
  {
    name: 'alerts',
    noun: 'alert',
    about: 'Get an event when runs fail, slow down or stay away',
    role: 'admin',
    scopes: ['manage', 'read'],
    id: slug.max(100),
    input: alertInput,
    item: alertReply,
    columns: ['name', 'state', 'value', 'fires', 'window', 'changed_at', 'note'],
    max: LIMITS.alertsPerWorkspace,
  },
  (standard) => ({
    list: { ...standard.list, summary: 'List the alerts, and which are firing' },
    get: { ...standard.get, summary: 'Get one alert, with its state and value' },
    save: {
      ...standard.save,
      summary: 'Make an alert on the finished runs that pass the filters, or replace it whole',
      result: 'It was there already. If it fired and differs, it is resolved.',
    },
    delete: { ...standard.delete, summary: 'Delete an alert, and resolve it if it fires' },
  }),
);

export type AlertInput = z.output<typeof alertFields>;
export type Alert = z.output<typeof alertReply>;

/** The `data` of `alert.fired` and `alert.resolved`, whose `name` is the alert's. */
export interface AlertChange {
  metric: AlertMetric;
  value: number | null;
  direction: 'above' | 'below';
  threshold: number;
  window_seconds: number;
  url: string;
  /** Set if its value is not the cause: it fired as it cannot be judged, or resolved as it was changed or deleted. */
  reason?: 'too_broad' | 'changed' | 'deleted';
  /** With `too_broad`, what to change. */
  note?: string;
}
