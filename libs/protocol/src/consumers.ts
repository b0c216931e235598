import { z } from 'zod';
import { cursorInput, cursorReply } from './cursors.js';
import { count, name, slug } from './fields.js';
import { LIMITS } from './limits.js';
import { envelope } from './log/envelope.js';
import { instant } from './log/field-schemas.js';
import type { Filter } from './log/filters.js';
import { nextCursor } from './log/replies.js';

export const consumerName = slug.max(100);

export const consumerInput = cursorInput.extend({
  key_name: name.nullish().describe('An admin may make it for another key of the workspace.'),
});

export const DEFAULT_LEASE_SECONDS = 30;

const lease = z
  .string()
  .min(1)
  .max(100)
  .regex(/^[\w-]*$/, 'Must be the lease that a pull gave.');
const leaseSeconds = z.number().min(0.1).max(3600).nullish().describe(`${DEFAULT_LEASE_SECONDS} by default.`);

export const pullInput = z.strictObject({
  limit: count.min(1).max(LIMITS.pageItems).nullish().describe('100 by default.'),
  wait_seconds: z.number().min(0).max(60).nullish().describe('How long to wait for an event. 0 by default.'),
  lease_seconds: leaseSeconds,
});

export const ackInput = z.strictObject({
  lease,
  through_seq: count.nullish().describe('Acknowledges only the events up to here, and gives the rest back.'),
});

export const nackInput = z.strictObject({
  lease,
  seq: count.nullish().describe('The event that failed. Those before it are acknowledged.'),
  error: z.string().max(LIMITS.messageCharacters).nullish(),
  delay_seconds: z.number().min(0).max(3600).nullish().describe('By default it doubles with each failure.'),
});

export const extendInput = z.strictObject({ lease, lease_seconds: leaseSeconds });

export const pullReply = z.object({
  events: z.array(envelope),
  lease: z.string().nullable().describe('Null if there are no events.'),
});

export const consumerReply = cursorReply
  .extend({
    name: z.string(),
    state: z.enum(['active', 'cursor_expired', 'key_revoked']),
    lag_seconds: z
      .number()
      .nullable()
      .describe('The age of the first event after its cursor. Null if it is no longer kept.'),
    leased_until: instant.nullable().describe('While a lease is open.'),
  })
  .meta({ id: 'Consumer' });
export const consumersReply = z.object({ consumers: z.array(consumerReply), next_cursor: nextCursor });

export type ConsumerInput = z.output<typeof consumerInput>;
export type PullInput = z.output<typeof pullInput>;
export type AckInput = z.output<typeof ackInput>;
export type NackInput = z.output<typeof nackInput>;
export type ExtendInput = z.output<typeof extendInput>;
export type Pulled = z.output<typeof pullReply>;
export type Consumer = Omit<z.output<typeof consumerReply>, 'filter'> & { filter: Filter };
export type ConsumerList = { consumers: Consumer[]; next_cursor: string | null };
