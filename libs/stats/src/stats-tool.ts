import { Injectable } from '@nestjs/common';
import { z } from 'zod';
import { checkAsQuery, inputSchemaOf, Toolbox, withFilterInputs, type Tool } from '#mcp';
import { ABOUT_SUM, GROUP_FIELDS, statsQuery } from '#protocol';
import { Statistics } from './statistics.js';

/** A model seldom needs more, and can ask for them. */
const DEFAULT_GROUPS = 20;

const input = withFilterInputs({
  since: z
    .string()
    .optional()
    .describe('Runs that ended at this time (RFC 3339, or such as -15m, -24h or -7d) or later.'),
  until: z.string().optional().describe('Runs that ended before this time; now by default.'),
  group_by: z
    .array(z.string())
    .optional()
    .describe(`Up to three of ${GROUP_FIELDS.join(', ')} and label.<key>.`),
  bucket: z
    .string()
    .optional()
    .describe('Also counts by time, in buckets of this length, such as 1m, 1h, 1d, 1w or 1mo.'),
  timezone: z
    .string()
    .optional()
    .describe('An IANA name, for days, weeks and months, and for dates in since and until.'),
  sum: z.array(z.string()).optional().describe(ABOUT_SUM),
  limit: z.int().min(0).optional().describe(`The most groups; ${DEFAULT_GROUPS} by default.`),
});

@Injectable()
export class StatsTool {
  constructor(statistics: Statistics, toolbox: Toolbox) {
    const tool: Tool = {
      name: 'run_stats',
      description:
        'Count finished runs, with their errors, percentiles of duration and sums, for the last hour by default. To learn why ' +
        'runs fail, filter by status error and group by cause or title.',
      inputSchema: inputSchemaOf(input),
      call: async (caller, args) => {
        const query = checkAsQuery(statsQuery, caller, args);
        return statistics.read(caller.principal, { limit: DEFAULT_GROUPS, ...query }, caller.signal);
      },
    };
    // A saved query could have this name before the tool existed.
    const find = (_caller: unknown, name: string) => Promise.resolve(name === tool.name ? tool : undefined);
    toolbox.add({ list: () => Promise.resolve([tool]), find }, { yields: true });
  }
}
