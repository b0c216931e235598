import { z } from 'zod';
import { count, isStorable, name, shortName, slug } from '../fields.js';
import { LIMITS } from '../limits.js';
import { instant } from '../log/field-schemas.js';
import { workspaceQuery } from '../log/queries.js';
import { EVERYONE } from '../principal.js';
import { connectionUrl } from './connections.js';
import { checkReply, etag, pageOf, resource } from './description.js';

const PARAM_TYPES = ['string', 'integer', 'bigint', 'number', 'boolean', 'date', 'timestamp', 'uuid'] as const;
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

const savedQueryInput = z.strictObject({
  name: shortName,
  connection: shortName.describe('The database to read.'),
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

const queryCheckInput = savedQueryInput.omit({ expected_version: true }).extend({
  connection_url: connectionUrl.nullish().describe('For operators: the URL that its connection is about to get.'),
});

const queryCheckReply = checkReply.extend({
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

const shownParam = z.object({
  type: z.enum(PARAM_TYPES),
  default: paramValue.optional(),
  optional: z.boolean().optional(),
  description: z.string().optional(),
});

const savedQueryReply = z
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
    etag,
    sql: z.string().optional().describe('This and the rest are for admins only.'),
    keys: z.array(z.string()).optional(),
    mask: z.array(z.string()).optional(),
    created_by: z.string().optional(),
    access: access.optional(),
    closed: z.string().nullable().optional().describe('Why members may not run this version, or null if it is open.'),
  })
  .meta({ id: 'SavedQuery' });

const queryColumnsReply = z.object({
  withheld: z.array(z.string()).describe('New columns, which members are not given until it is saved again.'),
  changed: z.array(z.string()).describe('Columns that were renamed or replaced. While there is one, members get 422.'),
});

export const versionNumber = z
  .string({ error: 'Send it once.' })
  .regex(/^[1-9]\d{0,8}$/, 'Must be a whole number, 1 or more.')
  .transform(Number);

const versionQuery = workspaceQuery.extend({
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

/** Only with `sql` can it be told which older versions the new one would close. */
const queryChange = queryCheckInput
  .pick({ params: true, keys: true, sql: true, mask: true, connection: true, connection_url: true })
  .partial();
export const impactReply = z.object({
  exports: z.array(z.object({ workspace_id: z.string(), name: z.string(), reason: z.string() })),
});

const [one, version] = ['/v1/queries/:name', '/v1/queries/:name/versions/:version'] as const;
const FOR_MEMBERS = { role: 'member', scopes: ['read'] } as const;

export const queries = resource(
  {
    name: 'queries',
    noun: 'query',
    about: 'Save SQL queries, and run them',
    role: 'admin',
    scopes: ['manage', 'read'],
    id: shortName,
    input: savedQueryInput.omit({ name: true, expected_version: true }),
    item: savedQueryReply,
    columns: ['name', 'version', 'connection', 'params', 'description'],
    max: LIMITS.queriesPerWorkspace,
  },
  (standard) => ({
    list: { ...standard.list, ...FOR_MEMBERS, summary: 'List the queries that this key may run' },
    get: { ...standard.get, ...FOR_MEMBERS, summary: 'Get one version of a query', query: versionQuery },
    save: {
      method: 'POST',
      path: '/v1/queries',
      summary: 'Save a query, or its next version',
      body: savedQueryInput,
      reply: savedQueryReply,
      status: 201,
      audit: 'saved_query.saved',
    },
    delete: { ...standard.delete, summary: 'Delete a query with all its versions', audit: 'saved_query.deleted' },
    check: {
      method: 'POST',
      path: '/v1/queries/check',
      summary: 'Compare a query with its latest version, and check it if it differs',
      body: queryCheckInput,
      reply: queryCheckReply,
      result: 'Nothing is saved.',
    },
    impact: {
      method: 'POST',
      path: `${one}/impact`,
      summary: 'List the exports that a new version of a query would stop',
      body: queryChange,
      reply: impactReply,
      result: 'Nothing is saved.',
    },
    columns: {
      method: 'GET',
      path: `${one}/columns`,
      summary: "Compare a version's columns with those that its database gives now",
      query: versionQuery,
      reply: queryColumnsReply,
    },
    versions: {
      ...pageOf('versions', savedQueryReply),
      path: `${one}/versions`,
      summary: "List a query's versions, newest first",
    },
    changeVersion: {
      method: 'PATCH',
      path: version,
      summary: 'Retire a version, reopen it, or keep it open to members',
      body: z.strictObject({ access }),
      reply: savedQueryReply,
      audit: 'saved_query.access_changed',
    },
    versionImpact: {
      method: 'GET',
      path: `${version}/impact`,
      summary: 'List the exports that retiring a version of a query would stop',
      reply: impactReply,
    },
  }),
);

export type Param = z.output<typeof shownParam>;
export type ParamValue = z.output<typeof paramValue>;
export type SavedQueryInput = z.output<typeof savedQueryInput>;
export type QueryCheckInput = z.output<typeof queryCheckInput>;
export type QueryCheck = z.output<typeof queryCheckReply>;
export type QueryColumns = z.output<typeof queryColumnsReply>;
export type VersionAccess = z.output<typeof access>;
export type SavedQuery = z.output<typeof savedQueryReply>;
export type Impact = z.output<typeof impactReply>;
export type ResultQuery = z.output<typeof resultQuery>;
