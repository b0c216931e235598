import { z } from 'zod';
import { count, name, slug, time, uuid, workspaceId } from '../fields.js';
import { ROLES, SCOPES } from '../principal.js';
import { givenShape, RUN_STATUSES } from './field-schemas.js';

const given = givenShape('start', 'finish');

const common = {
  visible_to: given.visible_to,
  idempotency_key: name.nullish().describe('A repeat within 24 hours gets the first envelope and writes nothing.'),
  traceparent: given.traceparent,
};

export const runInput = z
  .strictObject({
    ...given,
    status: z.enum(RUN_STATUSES),
    sent_at: time
      .nullish()
      .describe(
        'When a running run was first sent. It stands in for started_at, and may differ in an idempotent repeat.',
      ),
    idempotency_key: common.idempotency_key,
  })
  .meta({ id: 'RunInput' });

const appEventInput = z.strictObject({
  type: z.literal('app').nullish(),
  name,
  data: z.unknown().optional().describe('Any JSON. It reads back as the same value.'),
  run_id: uuid.nullish(),
  thread_id: name.nullish(),
  ...common,
});

const changeInput = z.strictObject({ type: z.literal('change'), resource: name, resource_id: name, ...common });

export const eventInput = z
  .discriminatedUnion('type', [appEventInput, changeInput], {
    error: (issue) =>
      issue.code === 'invalid_union' ? 'Leave it out, or send "change". Your own events go by "name".' : undefined,
  })
  .meta({ id: 'EventInput' });

export const workspaceInput = z.strictObject({ id: workspaceId });

const ownSecret = z
  .string()
  .regex(/^[\w.~+/=-]{32,512}$/, 'Must be 32 to 512 letters, digits or any of _.~+/=-.')
  .refine(
    (text) => new Set(text).size >= 8,
    'Too easy to guess. Use a random one, such as from "openssl rand -hex 32".',
  )
  .nullish()
  .describe('A random secret of your own, in place of a new one.');

export const keyChangeInput = z.strictObject({
  scopes: z
    .array(z.enum(SCOPES))
    .min(1, 'Must not be empty. Leave it out for all scopes.')
    .transform((given) => SCOPES.filter((scope) => given.includes(scope)))
    .nullish()
    .describe('Narrows the role. null is all scopes.'),
  read_only: z.boolean().nullish(),
  expires_at: time.nullish(),
});

export const keyInput = z.strictObject({ name: slug, role: z.enum(ROLES), ...keyChangeInput.shape, secret: ownSecret });

export const DEFAULT_GRACE_SECONDS = 3600;

export const rotationInput = z
  .strictObject({
    grace_seconds: count
      .max(365 * 86_400)
      .nullish()
      .describe('How long the old secret keeps working; 3600 by default.'),
  })
  .optional();

export const keyRotationInput = rotationInput.unwrap().extend({ secret: ownSecret }).optional();

export const keyCheckInput = z.strictObject({ name: slug, secret: ownSecret.unwrap().unwrap() });

export type KeyCheckInput = z.output<typeof keyCheckInput>;
export type KeyChangeInput = z.output<typeof keyChangeInput>;
export type KeyRotationInput = z.output<typeof keyRotationInput>;
export type RunInput = z.output<typeof runInput>;
export type EventInput = z.output<typeof eventInput>;
export type WorkspaceInput = z.output<typeof workspaceInput>;
export type KeyInput = z.output<typeof keyInput>;
export type RotationInput = z.output<typeof rotationInput>;
