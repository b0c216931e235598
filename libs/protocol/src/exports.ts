import { z } from 'zod';
import { count, slug } from './fields.js';
import { id, instant } from './log/field-schemas.js';
import { nextCursor } from './log/replies.js';
import { queryCheckInput, shortName } from './saved-queries.js';

const EXPORT_FORMATS = ['csv', 'ndjson'] as const;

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
export const destinationsReply = z.object({ destinations: z.array(z.string()) });

export const exportInput = z.strictObject({
  name: shortName,
  query: shortName,
  version: z.int().min(1).max(1e9).nullish().describe('The latest at each run, by default.'),
  params: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()]).nullable()).nullish(),
  key_name: slug.nullish().describe('A key on whose behalf it runs, with its policy and its name as :caller.'),
  cron: z.string().max(200).describe('Five fields, or six with seconds first.'),
  timezone: z.string().max(100).nullish().describe('An IANA name; UTC by default.'),
  format: z.enum(EXPORT_FORMATS),
  bom: z.boolean().nullish().describe('Starts a CSV file with a byte order mark, for Excel.'),
  destination: z
    .string()
    .max(800)
    .refine((text) => isPlace(text.replace(/\{(date|time)\}/g, 'x'.repeat(18))), `${PLACE}, ${PLAIN}.`)
    .describe('{date} and {time} stand for those of the run. One that ends in "/" gets <name>-{time}.<format>.'),
});

export const exportReply = z
  .object({
    id: id.describe('Its runs have this as their label export_id. Replacing the export keeps it.'),
    name: z.string(),
    workspace_id: z.string(),
    query: z.string(),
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
  })
  .meta({ id: 'Export' });
export const exportsReply = z.object({ exports: z.array(exportReply), next_cursor: nextCursor });
export const exportRunReply = z.object({ run_id: id.describe('The id that its run will have, once it is over.') });

/** Only with `sql` can it be told which older versions the new one would close. */
export const queryChange = queryCheckInput
  .pick({ params: true, keys: true, sql: true, mask: true, connection: true, connection_url: true })
  .partial();
export const impactReply = z.object({
  exports: z.array(z.object({ workspace_id: z.string(), name: z.string(), reason: z.string() })),
});

export type QueryChange = z.output<typeof queryChange>;
export type Impact = z.output<typeof impactReply>;
export type Destinations = z.output<typeof destinationsReply>;
export type ExportInput = z.output<typeof exportInput>;
export type Export = z.output<typeof exportReply>;
export type ExportList = z.output<typeof exportsReply>;
export type ExportRun = z.output<typeof exportRunReply>;
