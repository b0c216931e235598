import { z } from 'zod';
import { count, isStorable, name, slug } from './fields.js';
import { instant } from './log/field-schemas.js';
import { workspaceQuery } from './log/queries.js';
import { nextCursor } from './log/replies.js';
import { EVERYONE } from './principal.js';

/** A query's name is also the name of an MCP tool, and model APIs accept only names of this form. */
export const shortName = z.string().regex(/^[a-z0-9_-]{1,64}$/, 'Use 1 to 64 of a-z, 0-9, "_" and "-".');

const connectionUrl = z
  .string()
  .max(4000, 'Longer than 4000 characters.')
  .regex(/^postgres(ql)?:\/\/\S+$/, 'Must be a URL that starts with postgres://.')
  .describe('It is encrypted, and never shown again.');

export const connectionChange = z.strictObject({
  url: connectionUrl,
  allow_superuser: z.boolean().nullish().describe("Accepts a role that can reach the server's files or programs."),
});
export const connectionInput = z.strictObject({ name: shortName, ...connectionChange.shape });

export const connectionReply = z
  .object({
    name: z.string(),
    workspace_id: z.string(),
    superuser: z.boolean().describe("If so, the workspace's admins can read that server's files, and more."),
    created_at: instant,
  })
  .meta({ id: 'Connection' });
export const connectionsReply = z.object({ connections: z.array(connectionReply), next_cursor: nextCursor });

export const PARAM_TYPES = ['string', 'integer', 'bigint', 'number', 'boolean', 'date', 'timestamp', 'uuid'] as const;
export type ParamType = (typeof PARAM_TYPES)[number];

const SQL_SPELLINGS = new Map<unknown, ParamType>([
  ['text', 'string'],
  ['int', 'integer'],
  ['numeric', 'number'],
  ['bool', 'boolean'],
  ['timestamptz', 'timestamp'],
]);

const RESERVED_PARAMS = ['caller', 'version', 'workspace'];

const paramName = z
  .string()
  .regex(/^[A-Za-z]\w{0,63}$/, 'Must be a letter, then up to 63 letters, digits or "_".')
  .refine((text) => !RESERVED_PARAMS.includes(text), `${RESERVED_PARAMS.join(', ')} are taken. Choose another name.`);

const paramValue = z.union([z.string(), z.number(), z.boolean()]);
const absentIfNull = <T>(value: T | null | undefined): T | undefined => value ?? undefined;

const param = z.strictObject({
  type: z.preprocess((type) => SQL_SPELLINGS.get(type) ?? type, z.enum(PARAM_TYPES)),
  default: paramValue.nullish().transform(absentIfNull).optional(),
  optional: z.boolean().nullish().transform(absentIfNull).optional().describe('If it is left out, it is NULL.'),
  description: z.string().max(1000).nullish().transform(absentIfNull).optional(),
});

const storable = (max: number) =>
  z
    .string()
    .max(max, `Longer than ${max} characters.`)
    .refine(isStorable, 'Must not hold U+0000 or half a surrogate pair.');

export const savedQueryInput = z.strictObject({
  name: shortName,
  connection: shortName,
  sql: storable(100_000).describe('One SELECT. :name is a parameter, and :caller the name of the calling key.'),
  description: storable(2000).nullish().describe('For people and for models.'),
  params: z
    .record(paramName, param)
    .refine((params) => Object.keys(params).length <= 100, 'More than 100 parameters.')
    .nullish(),
  keys: z
    .array(z.string().refine((key) => key === EVERYONE || slug.safeParse(key).success, 'Must name a key, or be "*".'))
    .max(10_000)
    .nullish()
    .describe('The members who may run it; "*" is all of them. Admins always may.'),
  mask: z
    .array(name)
    .max(1000)
    .nullish()
    .describe("Columns that members are not given. The latest version's by default."),
  timeout_seconds: z.number().min(0.01).nullish().describe('30 by default.'),
  max_rows: z.int().min(1).nullish().describe("The deployment's limit by default."),
  expected_version: count
    .max(1e9)
    .nullish()
    .describe('It is saved only if this is the latest version, and gets 409 otherwise. 0 means that the name is new.'),
});

export const queryCheckInput = savedQueryInput.omit({ expected_version: true }).extend({
  connection_url: connectionUrl.nullish().describe('For operators: the URL that its connection is about to get.'),
});

export const checkReply = z.object({
  changed: z.array(z.string()).describe('The fields that differ from what is stored; all of them if nothing is.'),
});

export const queryCheckReply = checkReply.extend({
  new_columns: z
    .array(z.string())
    .optional()
    .describe(
      'Columns that its tables have gained or replaced since it was saved, and that saving would show members.',
    ),
});

const access = z
  .enum(['auto', 'kept_open', 'retired'])
  .describe('With auto, members lose it while it shows a column that the latest does not, or lacks its :caller.');

export const versionChange = z.strictObject({ access });

const shownParam = z.object({
  type: z.enum(PARAM_TYPES),
  default: paramValue.optional(),
  optional: z.boolean().optional(),
  description: z.string().optional(),
});

export const savedQueryReply = z
  .object({
    name: z.string(),
    version: count,
    connection: z.string(),
    description: z.string().nullable(),
    params: z.record(z.string(), shownParam),
    columns: z.array(z.string()).describe('As they were when it was saved, less those masked for the caller.'),
    timeout_seconds: z.number(),
    max_rows: count,
    created_at: instant,
    sql: z.string().optional().describe('This and the rest are for admins only.'),
    keys: z.array(z.string()).optional(),
    mask: z.array(z.string()).optional(),
    created_by: z.string().optional(),
    access: access.optional(),
    closed: z.string().nullable().optional().describe('Why members may not run this version, or null if it is open.'),
  })
  .meta({ id: 'SavedQuery' });
export const savedQueriesReply = z.object({ queries: z.array(savedQueryReply), next_cursor: nextCursor });
export const queryVersionsReply = z.object({ versions: z.array(savedQueryReply), next_cursor: nextCursor });

export const queryColumnsReply = z.object({
  withheld: z.array(z.string()).describe('New columns, which members are not given until it is saved again.'),
  changed: z.array(z.string()).describe('Columns that were renamed or replaced. While there is one, members get 422.'),
});

export const versionNumber = z
  .string({ error: 'Send it once.' })
  .regex(/^[1-9]\d{0,8}$/, 'Must be a whole number, 1 or more.')
  .transform(Number);

export const versionQuery = workspaceQuery.extend({
  version: versionNumber.optional().describe('The latest by default.'),
});

/** Any other name is a parameter of the query. So may `bom` be, which is why its value is not checked here. */
export const resultQuery = versionQuery.loose().extend({
  bom: z.unknown().optional().meta({
    type: 'boolean',
    description: 'Gives CSV with a byte order mark, for Excel. A parameter of this name takes precedence.',
  }),
});

export const resultReply = z.object({
  columns: z.array(z.string()),
  rows: z.array(z.record(z.string(), z.unknown())),
  row_count: count,
  truncated: z.boolean().describe('Whether there were more rows than the limit.'),
});

export type ConnectionInput = z.output<typeof connectionInput>;
export type ConnectionChange = z.output<typeof connectionChange>;
export type Connection = z.output<typeof connectionReply>;
export type ConnectionList = z.output<typeof connectionsReply>;
export type Param = z.output<typeof shownParam>;
export type ParamValue = z.output<typeof paramValue>;
export type SavedQueryInput = z.output<typeof savedQueryInput>;
export type QueryCheckInput = z.output<typeof queryCheckInput>;
export type Check = z.output<typeof checkReply>;
export type QueryCheck = z.output<typeof queryCheckReply>;
export type QueryColumns = z.output<typeof queryColumnsReply>;
export type QueryVersionList = z.output<typeof queryVersionsReply>;
export type VersionChange = z.output<typeof versionChange>;
export type VersionAccess = VersionChange['access'];
export type SavedQuery = z.output<typeof savedQueryReply>;
export type SavedQueryList = z.output<typeof savedQueriesReply>;
export type VersionQuery = z.output<typeof versionQuery>;
export type ResultQuery = z.output<typeof resultQuery>;
