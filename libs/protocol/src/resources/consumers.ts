import { z } from 'zod';
import { name, slug } from '../fields.js';
import { LIMITS } from '../limits.js';
import { instant } from '../log/field-schemas.js';
import { resource } from './description.js';
import { cursorInput, cursorReply, KEY_FAULTS, rewindInput } from './subscriptions.js';

const consumerInput = cursorInput.extend({
  key_name: name.nullish().describe('For admins: the key that pulls it, and whose events it gets.'),
});

const consumerReply = cursorReply
  .extend({
    name: z.string(),
    state: z.enum(['active', 'cursor_expired', ...KEY_FAULTS]),
    lag_seconds: z
      .number()
      .nullable()
      .describe('The age of the first event after its cursor. Null if it is no longer kept.'),
    leased_until: instant.nullable().describe('While a lease is open.'),
  })
  .meta({ id: 'Consumer' });

export const consumers = resource(
  {
    name: 'consumers',
    noun: 'consumer',
    about: 'Work through the feed with a cursor that Runfeed keeps',
    scopes: ['manage', 'read'],
    id: slug.max(100),
    input: consumerInput,
    item: consumerReply,
    columns: ['name', 'key_name', 'state', 'cursor', 'lag', 'lag_seconds', 'failures', 'dead_letters'],
    max: LIMITS.consumersPerWorkspace,
  },
  (standard) => ({
    list: {
      ...standard.list,
      summary: "List a key's own consumers, or all for an admin that may manage",
      scopes: ['read'],
    },
    get: { ...standard.get, summary: 'Get one consumer, with its lag', scopes: ['read'] },
    save: {
      ...standard.save,
      summary: 'Make a consumer, or replace its settings and keep its cursor',
      body: consumerInput.optional(),
      result: 'It was there already.',
    },
    rewind: {
      method: 'POST',
      path: '/v1/consumers/:name/rewind',
      summary: 'Move the cursor, to get events again or to skip them. It ends any lease',
      body: rewindInput,
      reply: consumerReply,
      audit: 'consumer.rewound',
    },
    delete: { ...standard.delete, summary: 'Delete a consumer, with its cursor and dead letters, for good' },
  }),
);

export type Consumer = z.output<typeof consumerReply>;
