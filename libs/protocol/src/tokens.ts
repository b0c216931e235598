import { z } from 'zod';
import { count, subject } from './fields.js';
import { LIMITS } from './limits.js';
import { instant } from './log/field-schemas.js';
import { filterInput, workspaceQuery } from './log/queries.js';
import { ABILITIES } from './principal.js';

const groups = z.array(subject).max(LIMITS.groupsPerToken, `More than ${LIMITS.groupsPerToken} groups.`);
export const can = z
  .array(z.enum(ABILITIES))
  .max(10)
  .nullish()
  .describe('What it may do to the runs that it sees: cancel or signal.');

export const tokenInput = z
  .strictObject({
    subject: subject.nullish().describe('It sees what a member of this name would. No such key need exist.'),
    groups: groups.nullish().describe('For admins: more subjects, whose events it also sees.'),
    can,
    all: z.boolean().nullish().describe('For admins: it sees all that its key sees.'),
    all_workspaces: z.boolean().nullish().describe('For operators: it sees that subject of every workspace.'),
    filter: filterInput.nullish().describe('Filters that hold on every read with this token.'),
    ttl_seconds: z.int().min(1).max(86_400).nullish().describe('900 by default.'),
  })
  .refine((token) => !(token.all && token.subject), {
    path: ['all'],
    error: 'Contradicts subject. Send one of the two.',
  })
  .refine((token) => !token.groups?.length || token.subject, { path: ['groups'], error: 'Needs a subject.' })
  .optional();

export const tokenReply = z.object({ token: z.string(), expires_at: instant });
export const tokensQuery = workspaceQuery.extend({ subject });

/** The open streams of one key for one subject. */
export const readerReply = z.object({
  key: z.string().describe('The key, or the maker of the token. For a JWT it is issuer:<name>.'),
  subject: z.string().nullable().describe('Whose events it sees; null for all.'),
  count,
});

export type StreamReader = z.output<typeof readerReply>;
export type TokenInput = z.output<typeof tokenInput>;
export type Token = z.output<typeof tokenReply>;
