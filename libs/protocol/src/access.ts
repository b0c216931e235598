import { z } from 'zod';
import { filterReply } from './cursors.js';
import { count, httpUrl, isStorable, name, slug, subject } from './fields.js';
import { LIMITS } from './limits.js';
import { instant } from './log/field-schemas.js';
import type { Filter } from './log/filters.js';
import { filterInput, workspaceQuery } from './log/queries.js';
import { nextCursor } from './log/replies.js';
import { ABILITIES } from './principal.js';

const groups = z.array(subject).max(LIMITS.groupsPerToken, `More than ${LIMITS.groupsPerToken} groups.`);
const can = z.array(z.enum(ABILITIES)).max(10).nullish().describe('What it may do to the runs that it sees.');

export const tokenInput = z
  .strictObject({
    subject: subject.nullish().describe('It sees what a member of this name would. No such key need exist.'),
    groups: groups.nullish().describe('For admins: more subjects, whose events it also sees.'),
    can,
    all: z.boolean().nullish().describe('For admins: it sees all that its key sees.'),
    all_workspaces: z.boolean().nullish().describe('For operators: it sees that subject of every workspace.'),
    filter: filterInput.nullish().describe('Filters that hold on every read with this token.'),
    ttl_seconds: z.int().min(1).max(86_400).nullish().describe('900 by default.'),
  })
  .refine((token) => !(token.all && token.subject), {
    path: ['all'],
    error: 'Contradicts subject. Send one of the two.',
  })
  .refine((token) => !token.groups?.length || token.subject, { path: ['groups'], error: 'Needs a subject.' })
  .optional();

export const tokenReply = z.object({ token: z.string(), expires_at: instant });
export const tokensQuery = workspaceQuery.extend({ subject });

/** None of these has a shared secret, so no public key can be taken for one. */
export const JWT_ALGORITHMS = [
  'RS256',
  'RS384',
  'RS512',
  'PS256',
  'PS384',
  'PS512',
  'ES256',
  'ES384',
  'ES512',
  'EdDSA',
  'Ed25519',
] as const;

const publicKey = z
  .looseObject({ kty: z.enum(['RSA', 'EC', 'OKP'], 'Must be RSA, EC or OKP. A shared secret is not accepted.') })
  .refine((key) => !('d' in key), 'This is a private key. Send only its public half.');

/** Entra publishes these issuers, but each of its tokens has the issuer of one tenant. */
const MANY_TENANTS =
  /^https:\/\/(login\.microsoftonline\.\w+|sts\.windows\.net)\/(common|organizations|consumers|\{tenant-?id\})(\/|$)/i;

export const admitsAnyTenant = (issuer: string): boolean => MANY_TENANTS.test(issuer);

const claim = z.string().trim().pipe(name).nullish();
const prefix = z.string().max(100).refine(isStorable).nullish();

export const issuerInput = z
  .strictObject({
    issuer: name
      .refine(
        (text) => !admitsAnyTenant(text),
        'Names no tenant. Use https://login.microsoftonline.com/<tenant id>/v2.0.',
      )
      .describe("The JWTs' iss."),
    audience: name.describe("The JWTs' aud, or one of them."),
    jwks_url: httpUrl.nullish(),
    jwks: z
      .looseObject({ keys: z.array(publicKey).min(1).max(20) })
      .refine((set) => JSON.stringify(set).length <= 65_536, 'Larger than 64 KiB.')
      .nullish(),
    algorithms: z.array(z.enum(JWT_ALGORITHMS)).min(1).max(20).nullish().describe('All of these by default.'),
    subject_prefix: prefix.describe("Goes before a JWT's sub, to make its subject."),
    groups_claim: claim.describe("The claim that lists a JWT's groups. A dot leads into an object."),
    can,
    subject_claim: claim.describe('The claim that is read in place of sub.'),
    audience_claim: claim.describe('The claim that is read in place of aud.'),
    groups_prefix: prefix.describe('Goes before each group.'),
    filter: filterInput.nullish().describe('Filters that hold on every read with its JWTs.'),
    allow_key_names: z
      .boolean()
      .nullish()
      .describe("Lets a subject or group that is a key's name see that key's events."),
  })
  .refine(({ jwks, jwks_url }) => !jwks !== !jwks_url, { path: ['jwks_url'], error: 'Send either jwks_url or jwks.' })
  .refine(({ groups_prefix, subject_prefix }) => !groups_prefix || groups_prefix !== subject_prefix, {
    path: ['groups_prefix'],
    error: 'Is the same as subject_prefix, so a group could stand for a user. Choose another.',
  });

export const issuerCheckInput = z.strictObject({ jwks_url: httpUrl });

export const issuerReply = z
  .object({
    name: slug,
    issuer: z.string(),
    audience: z.string(),
    jwks_url: z.string().nullable(),
    jwks: z.looseObject({ keys: z.array(z.looseObject({ kty: z.string() })) }).nullable(),
    algorithms: z.array(z.enum(JWT_ALGORITHMS)),
    subject_prefix: z.string(),
    groups_claim: z.string().nullable(),
    can: z.array(z.enum(ABILITIES)),
    subject_claim: z.string(),
    audience_claim: z.string(),
    groups_prefix: z.string(),
    filter: filterReply,
    allow_key_names: z.boolean(),
    last_used_at: instant.nullable(),
  })
  .meta({ id: 'Issuer' });
export const issuersReply = z.object({ issuers: z.array(issuerReply), next_cursor: nextCursor });

export type IssuerSettings = Omit<Issuer, 'name' | 'last_used_at'>;

/** Fills in the defaults. Settings are stored and compared as text, so the order of the fields must stay. */
export function issuerSettingsOf(input: IssuerInput): IssuerSettings {
  return {
    issuer: input.issuer,
    audience: input.audience,
    jwks_url: input.jwks_url ?? null,
    jwks: input.jwks ?? null,
    algorithms: JWT_ALGORITHMS.filter((algorithm) => input.algorithms?.includes(algorithm) ?? true),
    subject_prefix: input.subject_prefix ?? '',
    groups_claim: input.groups_claim ?? null,
    can: [...new Set(input.can)].sort(),
    subject_claim: input.subject_claim ?? 'sub',
    audience_claim: input.audience_claim ?? 'aud',
    groups_prefix: input.groups_prefix ?? '',
    filter: input.filter ?? {},
    allow_key_names: input.allow_key_names ?? false,
  };
}

export const streamsReply = z.object({
  streams: z.array(
    z.object({
      key: z.string().describe('The key, or the maker of the token. For a JWT it is issuer:<name>.'),
      subject: z.string().nullable().describe('Whose events it sees; null for all.'),
      count,
    }),
  ),
  next_cursor: nextCursor,
});

export type IssuerInput = z.output<typeof issuerInput>;
export type IssuerCheckInput = z.output<typeof issuerCheckInput>;
export type Issuer = Omit<z.output<typeof issuerReply>, 'filter'> & { filter: Filter };
export type IssuerList = Omit<z.output<typeof issuersReply>, 'issuers'> & { issuers: Issuer[] };
export type StreamList = z.output<typeof streamsReply>;
export type TokenInput = z.output<typeof tokenInput>;
export type Token = z.output<typeof tokenReply>;
export type TokensQuery = z.output<typeof tokensQuery>;
