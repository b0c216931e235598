// What webhooks and consumers share. Each is a stored cursor over a view, which is pushed or pulled.
import { z } from 'zod';
import { count } from '../fields.js';
import { instant } from '../log/field-schemas.js';
import { filterInput, filterReply } from '../log/queries.js';
import { etag } from './description.js';

export const cursorInput = z.strictObject({
  filter: filterInput.nullish().describe('Filter names, each with an array of values.'),
  after_seq: count
    .nullish()
    .describe('It starts after this event. 0 is the oldest that is kept. By default it gets only new ones.'),
  max_attempts: count
    .min(1)
    .max(1000)
    .nullish()
    .describe('An event that fails this often becomes a dead letter, and is passed over. No limit by default.'),
});

export const rewindInput = z.strictObject({
  after_seq: count.describe('Delivery goes on after this event. 0 is the oldest that is kept.'),
});

export const cursorReply = z.object({
  workspace_id: z.string(),
  key_name: z.string().describe('It is given what this key may see.'),
  filter: filterReply,
  max_attempts: count.nullable(),
  cursor: count.describe('Everything up to this seq has been delivered, or was not for it.'),
  head_seq: count,
  lag: count.describe('The events of the log after its cursor, whether or not they are for it.'),
  stalled_since: instant.nullable().describe('Set while an event has been waiting for it for too long.'),
  failures: count.describe('Attempts that have failed since the last delivery.'),
  failing_since: instant.nullable(),
  last_error: z.string().nullable().describe('Of the last of those attempts.'),
  next_attempt_at: instant.nullable().describe('While it waits to try again.'),
  dead_letters: count,
  created_at: instant,
  etag,
});

/** Why a subscription's key no longer serves: it is revoked or expired, or has lost the scope `read`. */
export const KEY_FAULTS = ['key_revoked', 'key_cannot_read'] as const;

export const isKeyFault = (reason: string | null): boolean => KEY_FAULTS.some((fault) => fault === reason);

/** The `data` of `webhook.stalled` and `consumer.stalled`. */
export interface Stall {
  cursor: number;
  last_error: string | null;
  /** When the event after the cursor was committed. */
  waiting_since: string | null;
  /** When the copy of that event is deleted. */
  kept_until: string | null;
}
