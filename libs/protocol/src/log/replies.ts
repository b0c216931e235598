import { z } from 'zod';
import { count, nextCursor } from '../fields.js';
import { PROBLEMS } from '../problem.js';
import { envelope, runEntry, runEnvelope } from './envelope.js';
import { id, instant } from './field-schemas.js';

export const resumeSeq = count.describe('Go on from here, by page or by stream, with no gap and no duplicate.');

export const problemReply = z
  .object({
    type: z.string(),
    title: z.string(),
    status: count,
    code: z.enum(Object.keys(PROBLEMS)),
    detail: z.string(),
    errors: z.array(z.object({ index: count.optional(), field: z.string(), detail: z.string() })).optional(),
    index: count.optional(),
    oldest_seq: count.optional(),
    kept_through_seq: count.optional().describe('For a cursor that PostgreSQL has lost: the last one that survived.'),
    stored_bytes: count.optional(),
    head_seq: count.optional(),
    retry_after_seconds: count.optional(),
  })
  .meta({ id: 'Problem' });

export const runReply = runEnvelope
  .omit({ run_id: true, entry: true, ts: true, position: true })
  .extend({
    id,
    ...runEntry.shape,
    started_at: instant,
    ended_at: instant.optional().describe('Of a finished run.'),
    updated_at: instant,
  })
  .meta({ id: 'Run' });
export const runsReply = z.object({
  runs: z.array(runReply),
  next_cursor: nextCursor,
  resume_seq: resumeSeq,
});

export const writeReply = z.union([envelope, z.array(envelope)]);
export const eventsReply = z.object({
  events: z.array(envelope),
  has_more: z.boolean().describe('Whether the window holds more, in the direction of reading.'),
  head_seq: count,
  resume_seq: resumeSeq,
});

export type Run = z.output<typeof runReply>;
export type RunList = z.output<typeof runsReply>;
export type EventPage = z.output<typeof eventsReply>;
