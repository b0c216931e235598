import { z } from 'zod';
import { count, shortName, slug } from '../fields.js';
import { LIMITS } from '../limits.js';
import { id, instant } from '../log/field-schemas.js';
import { filterInput, filterReply } from '../log/queries.js';
import { callsFor, etag, resource } from './description.js';

export const EXPORT_FORMATS = ['csv', 'ndjson'] as const;

/** A segment cannot start with a dot, so it can neither escape its folder nor name a file that is being written. */
const SEGMENT = /^[\p{L}\p{N}_=+@-][\p{L}\p{N}\p{M} ._=+@-]*$/u;
const BUCKET = /^s3:\/\/[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]\//;

function isPlace(text: string): boolean {
  const path = text.replace(BUCKET, 'bucket/').replace(/\/$/, '');
  return path.split('/').every((segment) => SEGMENT.test(segment) && new TextEncoder().encode(segment).length <= 200);
}

const PLACE = 'Must be s3://<bucket>/<path>, or a path relative to the export folder';
const PLAIN = 'of letters, digits, spaces and . _ = + @ -, with no part that starts with a dot';

const folder = z
  .string()
  .max(500)
  .transform((text) => (text.endsWith('/') ? text : `${text}/`))
  .refine(isPlace, `${PLACE}, ${PLAIN}.`);

export const destinationsInput = z.strictObject({
  destinations: z.array(folder).max(100).describe('The folders in and below which this workspace may write.'),
});
const destinationsReply = z.object({ destinations: z.array(z.string()) });

const ofWorkspace = { path: '/v1/destinations', reply: destinationsReply, hasEtagInHeader: true } as const;

export const destinations = {
  calls: callsFor(
    { role: 'operator' },
    {
      get: {
        ...ofWorkspace,
        method: 'GET',
        summary: 'List the folders to which this workspace may export',
        role: 'admin',
      },
      save: {
        ...ofWorkspace,
        method: 'PUT',
        summary: 'Set the folders to which a workspace may export',
        body: destinationsInput,
        audit: 'workspace.destinations_set',
      },
    },
  ),
};

const exportInput = z.strictObject({
  name: shortName,
  query: shortName.nullish().describe('The saved query. Give this or runs.'),
  runs: z
    .strictObject({ filter: filterInput.nullish() })
    .nullish()
    .describe('In place of a query: each file holds the runs that have finished since the last.'),
  version: z.int().min(1).max(1e9).nullish().describe('Of the query. The latest at each run, by default.'),
  params: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()]).nullable()).nullish(),
  key_name: slug.nullish().describe('A key on whose behalf it runs, with its policy and its name as :caller.'),
  cron: z.string().max(200).describe('When it runs, as in "0 2 * * *". A sixth field, for seconds, comes first.'),
  timezone: z.string().max(100).nullish().describe('An IANA name; UTC by default.'),
  format: z.enum(EXPORT_FORMATS).describe('Of the file.'),
  bom: z.boolean().nullish().describe('Starts a CSV file with a byte order mark, for Excel.'),
  destination: z
    .string()
    .max(800)
    .refine((text) => isPlace(text.replace(/\{(date|time)\}/g, 'x'.repeat(18))), `${PLACE}, ${PLAIN}.`)
    .describe('{date} and {time} stand for those of the run. One that ends in "/" gets <name>-{time}.<format>.'),
});

/** Finds the settings that contradict each other. */
export function exportFaults(input: Omit<ExportInput, 'name'>): { field: string; detail: string }[] {
  const { query, runs, version, params, format, bom, destination } = input;
  const rules: [broken: unknown, field: string, detail: string][] = [
    [!query && !runs, 'query', 'Missing. Name a saved query, or export runs with "runs": {}.'],
    [query && runs, 'runs', 'Contradicts query. Send one of the two.'],
    [runs && version, 'version', 'Only a query has one.'],
    [runs && Object.keys(params ?? {}).length > 0, 'params', 'Only a query has them. Use runs.filter.'],
    [runs?.filter?.status?.includes('running'), 'runs', 'It exports finished runs only. Leave out the status running.'],
    [
      runs && !/\{time\}|\/$/.test(destination),
      'destination',
      'A file would replace the one before, and its runs would be lost. Add {time}, or end it in "/".',
    ],
    [bom && format !== 'csv', 'bom', 'Only the format csv can have it.'],
  ];
  return rules.flatMap(([broken, field, detail]) => (broken ? { field, detail } : []));
}

const exportReply = z
  .object({
    id: id.describe('Its runs have this as their label export_id. Replacing the export keeps it.'),
    name: z.string(),
    workspace_id: z.string(),
    query: z.string().nullable(),
    runs: z.object({ filter: filterReply }).nullable(),
    version: count.nullable(),
    params: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()]).nullable()),
    key_name: z.string().nullable(),
    cron: z.string(),
    timezone: z.string(),
    format: z.enum(EXPORT_FORMATS),
    bom: z.boolean(),
    destination: z.string(),
    created_by: z.string().describe('It runs as this key, and fails once that is revoked.'),
    cannot_run: z
      .string()
      .nullable()
      .describe('Why a run would be refused now, for its keys, version, parameters or folder.'),
    next_run_at: instant,
    created_at: instant,
    etag,
  })
  .meta({ id: 'Export' });

export const scheduledExports = resource(
  {
    name: 'exports',
    noun: 'export',
    about: "Write a query's result, or the finished runs, to files on a schedule",
    role: 'admin',
    id: shortName,
    input: exportInput.omit({ name: true }),
    item: exportReply,
    columns: ['name', 'query', 'cron', 'timezone', 'next_run_at', 'destination', 'cannot_run'],
    max: LIMITS.exportsPerWorkspace,
  },
  ({ list, get, delete: remove }) => ({
    list,
    get,
    save: {
      method: 'POST',
      path: '/v1/exports',
      summary: 'Schedule an export, or replace the one of this name',
      scopes: ['manage', 'read'],
      body: exportInput,
      reply: exportReply,
      status: 201,
      audit: 'export.saved',
    },
    run: {
      method: 'POST',
      path: '/v1/exports/:name/run',
      summary: 'Run an export now',
      scopes: ['manage', 'read'],
      reply: z.object({ run_id: id.describe('The id that its run will have, once it is over.') }),
      status: 202,
      audit: 'export.run_requested',
    },
    delete: { ...remove, summary: 'Delete an export, but not its files' },
  }),
);

export type ExportInput = z.output<typeof exportInput>;
export type Export = z.output<typeof exportReply>;
