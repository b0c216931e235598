import { z } from 'zod';
import { name, time, uuid } from '../fields.js';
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

export type RunInput = z.output<typeof runInput>;
export type EventInput = z.output<typeof eventInput>;
