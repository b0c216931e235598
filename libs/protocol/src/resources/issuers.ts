import { z } from 'zod';
import { httpUrl, isStorable, name, slug } from '../fields.js';
import { LIMITS } from '../limits.js';
import { instant } from '../log/field-schemas.js';
import { filterInput, filterReply } from '../log/queries.js';
import { ABILITIES } from '../principal.js';
import { can } from '../tokens.js';
import { etag, resource } from './description.js';

/** None of these has a shared secret, so no public key can be taken for one. */
const JWT_ALGORITHMS = [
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

const issuerInput = z
  .strictObject({
    issuer: name
      .refine(
        (text) => !admitsAnyTenant(text),
        'Names no tenant. Use https://login.microsoftonline.com/<tenant id>/v2.0.',
      )
      .describe("The JWTs' iss."),
    audience: name.describe("The JWTs' aud, or one of them."),
    jwks_url: httpUrl.nullish().describe('Where its public keys are.'),
    jwks: z
      .looseObject({ keys: z.array(publicKey).min(1).max(20) })
      .refine((set) => JSON.stringify(set).length <= 65_536, 'Larger than 64 KiB.')
      .nullish(),
    algorithms: z
      .array(z.enum(JWT_ALGORITHMS))
      .min(1)
      .max(20)
      .nullish()
      .describe('As in RS256 or ES256. By default, all that have a public key.'),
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

const issuerReply = z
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
    etag,
  })
  .meta({ id: 'Issuer' });

export type IssuerSettings = Omit<Issuer, 'name' | 'last_used_at' | 'etag'>;

/** Fills in the defaults. */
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

/** An issuer can make a token for any subject, so whoever names one must be allowed to do that too. */
const MAY_MAKE_TOKENS = ['manage', 'tokens', 'read'] as const;

export const issuers = resource(
  {
    name: 'issuers',
    noun: 'issuer',
    about: 'Accept your own JWTs wherever a token works',
    role: 'admin',
    id: slug.max(100),
    input: issuerInput,
    item: issuerReply,
    columns: ['name', 'issuer', 'audience', 'subject_prefix', 'last_used_at'],
    max: LIMITS.issuersPerWorkspace,
  },
  (standard) => ({
    ...standard,
    save: { ...standard.save, scopes: MAY_MAKE_TOKENS, statusIfNew: undefined },
    delete: { ...standard.delete, summary: "Stop accepting an issuer's JWTs, and end their streams" },
    check: {
      method: 'POST',
      path: '/v1/issuers/check',
      summary: 'Try the URL of a key set',
      scopes: MAY_MAKE_TOKENS,
      body: z.strictObject({ jwks_url: httpUrl }),
      result: 'It serves public keys. Nothing is saved.',
    },
  }),
);

export type IssuerInput = z.output<typeof issuerInput>;
export type Issuer = z.output<typeof issuerReply>;
