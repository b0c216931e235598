import { z } from 'zod';
import { count } from '../fields.js';
import { ABILITIES, ROLES, SCOPES } from '../principal.js';
import { PROBLEMS } from '../problem.js';
import { envelope, runEntry, runEnvelope } from './envelope.js';
import { id, instant } from './field-schemas.js';

export const nextCursor = z.string().nullable().describe('Send it as cursor for the next page; null on the last.');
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

export const workspaceReply = z.object({ id: z.string(), created_at: instant }).meta({ id: 'Workspace' });
export const workspacesReply = z.object({ workspaces: z.array(workspaceReply), next_cursor: nextCursor });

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

export const keyReply = identity
  .extend({
    created_at: instant,
    expires_at: instant.nullable(),
    revoked_at: instant.nullable(),
    last_used_at: instant.nullable().describe('By itself or one of its tokens, to within a minute.'),
    confirmed_at: instant.optional().describe('When the provider last confirmed this person.'),
    lapses_at: instant
      .optional()
      .describe("When this person's webhooks, consumers and exports will stop, if that is soon."),
  })
  .meta({ id: 'Key' });
export const keyWithSecretReply = keyReply.extend({ secret: z.string().describe('Shown only this once.') });
export const keysReply = z.object({ keys: z.array(keyReply), next_cursor: nextCursor });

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

export type WorkspaceReply = z.output<typeof workspaceReply>;
export type WorkspaceList = z.output<typeof workspacesReply>;
export type Me = z.output<typeof meReply>;
export type Key = z.output<typeof keyReply>;
export type KeyWithSecret = z.output<typeof keyWithSecretReply>;
export type KeyList = z.output<typeof keysReply>;
export type Run = z.output<typeof runReply>;
export type RunList = z.output<typeof runsReply>;
export type EventPage = z.output<typeof eventsReply>;
