import { z } from 'zod';
import { flag, once, runSearchFields, withFilters, workspaceQuery } from './log/queries.js';
import { EXPORT_FORMATS } from './resources/exports.js';

export const runFileFields = {
  format: once.toLowerCase().pipe(z.enum(EXPORT_FORMATS)).optional().describe('ndjson by default, or csv.'),
  bom: flag.optional().describe('Starts a CSV file with a byte order mark, for Excel.'),
};

export const runsExportQuery = withFilters(workspaceQuery.extend({ ...runFileFields, ...runSearchFields }));

export type RunsExportQuery = z.output<typeof runsExportQuery>;
