import { z } from 'zod';
import { count, slug, time } from '../fields.js';
import { instant } from '../log/field-schemas.js';
import { flag, listQuery } from '../log/queries.js';
import { ABILITIES, ROLES, SCOPES } from '../principal.js';
import { checkReply, etag, resource } from './description.js';
import { impactReply } from './queries.js';

const ownSecret = z
  .string()
  .regex(/^[\w.~+/=-]{32,512}$/, 'Must be 32 to 512 letters, digits or any of _.~+/=-.')
  .refine(
    (text) => new Set(text).size >= 8,
    'Too easy to guess. Use a random one, such as from "openssl rand -hex 32".',
  )
  .nullish()
  .describe('A random secret of your own, in place of a new one.');

const keyChangeInput = z.strictObject({
  scopes: z
    .array(z.enum(SCOPES))
    .min(1, 'Must not be empty. Leave it out for all scopes.')
    .transform((given) => SCOPES.filter((scope) => given.includes(scope)))
    .nullish()
    .describe('Narrows its role to some of read, write, tokens and manage.'),
  read_only: z.boolean().nullish().describe('It changes nothing.'),
  expires_at: time.nullish().describe('As in 2027-01-01T00:00:00Z.'),
});

const keyInput = z.strictObject({
  name: slug,
  role: z.enum(ROLES).describe('What it may do.'),
  ...keyChangeInput.shape,
  secret: ownSecret,
});

export const DEFAULT_GRACE_SECONDS = 3600;

export const rotationInput = z
  .strictObject({
    grace_seconds: count
      .max(365 * 86_400)
      .nullish()
      .describe('How long the old secret keeps working; 3600 by default.'),
  })
  .optional();

const keyRotationInput = rotationInput.unwrap().extend({ secret: ownSecret }).optional();

const identity = z.object({
  name: z.string(),
  role: z.enum(ROLES),
  workspace_id: z.string(),
  read_only: z.boolean(),
  scopes: z.array(z.enum(SCOPES)).optional().describe('Absent if it has them all.'),
  display_name: z.string().optional().describe('Of a person, as their provider last gave it.'),
  email: z.string().optional().describe("A person's address or user name. It may be unverified."),
});

export const meReply = identity.extend({
  groups: z.array(z.string()).optional().describe('Of a token.'),
  can: z.array(z.enum(ABILITIES)).optional().describe('Of a token.'),
  key_names: z
    .array(z.string())
    .optional()
    .describe("A JWT's subject and groups that are ignored, as keys have those names."),
});

const keyReply = identity
  .extend({
    created_at: instant,
    expires_at: instant.nullable(),
    revoked_at: instant.nullable(),
    last_used_at: instant.nullable().describe('By itself or one of its tokens, to within a minute.'),
    confirmed_at: instant.optional().describe('When the provider last confirmed this person.'),
    lapses_at: instant
      .optional()
      .describe("When this person's webhooks, consumers and exports will stop, if that is soon."),
    etag,
  })
  .meta({ id: 'Key' });
const keyWithSecretReply = keyReply.extend({ secret: z.string().describe('Shown only this once.') });

const keysQuery = listQuery.extend({
  lapsing: flag.optional().describe('Lists only the people whose webhooks, consumers or exports are about to stop.'),
});

const holdingsReply = z.object({ webhooks: count, consumers: count, exports: count });

export const keys = resource(
  {
    name: 'keys',
    noun: 'key',
    about: 'List, create, change, rotate and revoke API keys',
    role: 'admin',
    id: slug,
    input: keyInput.omit({ name: true }),
    item: keyReply,
    columns: [
      'name',
      'display_name',
      'email',
      'role',
      'scopes',
      'read_only',
      'created_at',
      'last_used_at',
      'expires_at',
      'lapses_at',
      'revoked_at',
    ],
  },
  (standard) => ({
    list: { ...standard.list, summary: 'List the keys, revoked ones too', query: keysQuery },
    get: standard.get,
    create: {
      method: 'POST',
      path: '/v1/keys',
      summary: 'Create a key, and show its secret once',
      body: keyInput,
      reply: keyWithSecretReply,
      status: 201,
      audit: 'key.created',
    },
    change: {
      method: 'PATCH',
      path: '/v1/keys/:name',
      summary: 'Change what a key may do, or when it expires',
      body: keyChangeInput,
      reply: keyReply,
      result: 'The key. A field that was left out is unchanged, and null lifts a limit.',
      audit: 'key.changed',
    },
    rotate: {
      method: 'POST',
      path: '/v1/keys/:name/rotate',
      summary: 'Give a key a new secret',
      body: keyRotationInput,
      reply: keyWithSecretReply,
      audit: 'key.rotated',
    },
    revoke: {
      method: 'DELETE',
      path: '/v1/keys/:name',
      summary: 'End a key, its tokens and its streams',
      result: "Revoked. A key's name is never used again, but a person may sign in again.",
      audit: 'key.revoked',
    },
    check: {
      method: 'POST',
      path: '/v1/keys/check',
      summary: "Compare a secret with a key's current one",
      body: z.strictObject({ name: slug, secret: ownSecret.unwrap().unwrap() }),
      reply: checkReply,
      result: 'Nothing is saved.',
    },
    impact: {
      method: 'GET',
      path: '/v1/keys/:name/impact',
      summary: 'List the exports that revoking a key would stop',
      reply: impactReply,
    },
    handOver: {
      method: 'POST',
      path: '/v1/keys/:name/hand-over',
      summary: "Give a person's webhooks, consumers and exports to a key",
      scopes: ['manage', 'read'],
      body: z.strictObject({ to: slug.describe('A key with the same role, and the scope read.') }),
      reply: holdingsReply,
      result: 'How many were given.',
    },
  }),
);

export type KeyInput = z.output<typeof keyInput>;
export type KeyChangeInput = z.output<typeof keyChangeInput>;
export type Key = z.output<typeof keyReply>;
export type KeyWithSecret = z.output<typeof keyWithSecretReply>;
export type KeyList = z.output<typeof keys.calls.list.reply>;
export type Me = z.output<typeof meReply>;

/** How many things go on working in a person's name. */
export type Holdings = z.output<typeof holdingsReply>;

/** The data of `person.lapsing`. */
export interface Lapse extends Holdings {
  display_name: string | null;
  email: string | null;
  confirmed_at: string;
  lapses_at: string;
}
