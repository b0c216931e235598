// The requests and replies that carry a subscription's events: a consumer's pulls, and dead letters.
import { z } from 'zod';
import { count } from './fields.js';
import { LIMITS } from './limits.js';
import { envelope } from './log/envelope.js';
import { instant } from './log/field-schemas.js';
import { pageOf } from './resources/description.js';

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

const deadLetterReply = z
  .object({
    seq: count,
    attempts: count,
    error: z.string().nullable().describe('Of its last attempt.'),
    failed_at: instant,
    resending: z.boolean().describe('Whether it waits to be sent again.'),
    event: envelope,
  })
  .meta({ id: 'DeadLetter' });

const resendInput = z
  .strictObject({ seqs: z.array(count).min(1).max(LIMITS.deadLettersPerCursor).nullish().describe('All by default.') })
  .optional();
const resendReply = z.object({ resending: count.describe('How many dead letters will be sent again.') });

/** The calls about the dead letters of the webhook or the consumer at this path. */
export function deadLetterCalls<const Path extends string>(owner: Path) {
  const scopes = ['manage', 'read'] as const;
  return {
    deadLetters: {
      ...pageOf('dead_letters', deadLetterReply),
      path: `${owner}/dead-letters`,
      summary: 'List the events that it has passed over',
      result: 'A page, oldest first.',
      scopes,
    },
    resend: {
      method: 'POST',
      path: `${owner}/dead-letters/retry`,
      summary: 'Send dead letters again',
      body: resendInput,
      reply: resendReply,
      result: 'Each gets one attempt, and stays if that fails.',
      status: 202,
      scopes,
    },
    deleteLetter: { method: 'DELETE', path: `${owner}/dead-letters/:seq`, summary: 'Delete a dead letter', scopes },
  } as const;
}

export type PullInput = z.output<typeof pullInput>;
export type AckInput = z.output<typeof ackInput>;
export type NackInput = z.output<typeof nackInput>;
export type ExtendInput = z.output<typeof extendInput>;
export type Pulled = z.output<typeof pullReply>;
export type DeadLetter = z.output<typeof deadLetterReply>;
export type Resend = z.output<typeof resendReply>;
