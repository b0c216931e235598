import { z } from 'zod';
import { aboutFilter, FILTER_NAMES, FILTERS, isLabelFilter, LIMITS, RUN_ORDERS, runInput, validate } from '#protocol';
import type { Arguments, McpCaller } from './tool.js';

const filters = {
  ...Object.fromEntries(FILTER_NAMES.map((name) => [name, z.array(z.string()).optional().describe(aboutFilter(name))])),
  min_duration_ms: z.number().min(0).optional(),
  include_unthreaded: z.boolean().optional().describe('Lets events with no thread pass thread_id.'),
};

/** Describes a tool that takes the filters, and so also any `label.<key>`. */
export const withFilterInputs = (shape: z.ZodRawShape) =>
  z
    .object({ ...shape, ...filters })
    .catchall(z.array(z.string()).describe('Only "label.<key>", for the values of that label.'));

const seq = (about: string) => z.number().optional().describe(about).meta({ type: 'integer', minimum: 0 });
const size = (about: string) => z.int().min(0).max(LIMITS.pageItems).optional().describe(about);
const text = (about: string) => z.string().optional().describe(about);

/** These schemas only describe the tools to models. `checkAsQuery` validates with those of the REST routes. */
export const DESCRIBED = {
  read_events: withFilterInputs({
    after_seq: seq('Events after this one. 0 starts at the oldest that is kept.'),
    before_seq: seq('Events before this one.'),
    limit: size('The first so many of the window; 100 by default.'),
    last: size('The last so many of the window, in place of limit.'),
    follow_runs: z.boolean().optional().describe('For a token with a filter: adds the steps and progress of its runs.'),
  }),
  list_runs: withFilterInputs({
    order: z
      .enum(RUN_ORDERS)
      .optional()
      .describe('With ended_at: finished runs, and since and until apply to their end.'),
    since: text('Runs that started at this time (RFC 3339, or such as -15m, -24h or -7d) or later.'),
    until: text('Runs that started before this time.'),
    limit: size('100 by default.'),
    cursor: text('The next_cursor of the page before.'),
  }),
  get_run: z.strictObject({
    id: z.string().describe("The run's id."),
    part: z
      .enum(['steps', 'canonical'])
      .optional()
      .describe(
        'In place of the run: its steps, or its sealed record. There, the kind "other" holds a provider\'s own JSON.',
      ),
    cursor: text("The next_cursor of the part's page before."),
  }),
  changes_since: withFilterInputs({
    cursor: seq(
      'The next_cursor of your last call. Leave it out to start from now; 0 starts at the oldest event kept.',
    ),
    limit: z.int().min(1).max(LIMITS.pageItems).optional().describe('At most so many notes; 100 by default.'),
  }),
};

export const LOG_TOOL_NAMES = [...Object.keys(DESCRIBED), 'record_run'];

export const recordInput = runInput.extend({ source: z.literal('mcp').nullish() });

/** Checks arguments as if they had come in a query string. A comma inside an array's value is part of that value. */
export function checkAsQuery<Schema extends z.ZodType>(schema: Schema, caller: McpCaller, args: Arguments) {
  const spell = (value: unknown): unknown =>
    typeof value === 'number' || typeof value === 'boolean' ? String(value) : value;
  const holdsComma = (value: unknown): boolean =>
    Array.isArray(value) && value.some((each) => String(each).includes(','));
  const given = Object.entries(args).flatMap(([name, value]) =>
    value === null
      ? []
      : [[(name in FILTERS || isLabelFilter(name)) && holdsComma(value) ? `${name}[]` : name, spell(value)] as const],
  );
  return validate(schema, { workspace: caller.workspace, ...Object.fromEntries(given) }, 'arguments');
}
