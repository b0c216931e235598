import { z } from 'zod';
import { LIMITS } from './limits.js';
import { EVERYONE, SYSTEM_WORKSPACE } from './principal.js';
import { MAX_ERRORS } from './validate.js';

const MAX = LIMITS.nameCharacters;

/** Returns whether a PostgreSQL `text` column can hold the string. */
export const isStorable = (text: string): boolean => !text.includes('\0') && text.isWellFormed();

const isShort = (text: string): boolean =>
  text.length <= MAX || (text.length <= 2 * MAX && Array.from(text).length <= MAX);

/** Text that can be filtered on, and so must fit a PostgreSQL `text` column. */
export const name = z
  .string()
  .min(1, 'Must not be empty.')
  .refine(isShort, `Longer than ${MAX} characters.`)
  .refine(isStorable, 'Must not hold U+0000 or half a surrogate pair.')
  .meta({ maxLength: MAX });

const identifier = (pattern: RegExp, alphabet: string): z.ZodString =>
  z.string().max(MAX, `Longer than ${MAX} characters.`).regex(pattern, `Use only ${alphabet}.`);

export const workspaceId = identifier(/^[a-z0-9-]+$/, 'a-z, 0-9 and "-"');
export const workspaceRef = identifier(new RegExp(`^([a-z0-9-]+|${SYSTEM_WORKSPACE})$`), 'a-z, 0-9 and "-"');

/** "." and ".." cannot be a segment of a URL, so a key of that name could never be revoked. */
export const slug = identifier(/^(?!\.\.?$)[a-z0-9._-]+$/, 'a-z, 0-9, ".", "_" and "-"');

/** A query's name is also the name of an MCP tool, and model APIs accept only names of this form. */
export const shortName = z.string().regex(/^[a-z0-9_-]{1,64}$/, 'Use 1 to 64 of a-z, 0-9, "_" and "-".');

const NOT_EXACT = 'Too large to be exact as a number. Send it as a string.';

/** An application's ids are often numbers. One beyond 2^53 has already lost digits, and could name another customer. */
export function numberAsText(value: unknown, context: z.RefinementCtx): unknown {
  if (typeof value !== 'number') return value;
  if (Math.abs(value) > Number.MAX_SAFE_INTEGER) context.addIssue(NOT_EXACT);
  return String(value);
}

export const subject = z.preprocess(
  numberAsText,
  name.refine((text) => text !== EVERYONE, 'Must name one subject, not "*".'),
);
export const visibleTo = z
  .array(z.preprocess(numberAsText, name))
  .max(LIMITS.subjectsPerEvent, `More than ${LIMITS.subjectsPerEvent} subjects.`);

export const uuid = z.guid('Must be a UUID.').toLowerCase();
export const count = z.int().min(0);

/** A W3C trace context. Only a version after 00 may have more fields, which are left out of the match. */
export const TRACEPARENT = /^(?!ff|00.{53}-)[\da-f]{2}-(?!0{32})[\da-f]{32}-(?!0{16})[\da-f]{16}-[\da-f]{2}(?=$|-)/;

export const traceparent = z
  .string()
  .refine(
    (text) => text === '' || TRACEPARENT.test(text),
    'Must be a W3C traceparent in lower case, such as 00-<32 hex digits>-<16 hex digits>-01, or empty for none.',
  );

const YEAR_10000 = Date.UTC(10_000, 0);

const TIME = /^(.{10})[T ](\d\d:\d\d)(:\d\d(?:[.,]\d+)?)?(?: ?(Z|UTC)|(?: ?([+-])| )(\d\d)(?::?(\d\d))?)?$/;

/**
 * Turns the spellings of ISO 8601, PostgreSQL and `strftime` into that of RFC 3339. In a query string, an unescaped "+"
 * arrives as a space.
 */
export function normalizeTime(text: string): string {
  const [, date, clock, seconds = ':00', utc, sign = '+', hours, minutes = '00'] = TIME.exec(text.toUpperCase()) ?? [];
  if (!clock) return text;
  return `${date}T${clock}${seconds.replace(',', '.')}${utc ? 'Z' : hours ? `${sign}${hours}:${minutes}` : ''}`;
}

function timeFault(text: unknown): string {
  const lacksOffset = /^\d{4}-\d\d-\d\dT[\d:.]+$/.test(String(text));
  return lacksOffset
    ? 'Has no offset, so it could be any of several times. Add Z for UTC, or an offset such as +01:00.'
    : 'Must be a time such as 2026-12-25T09:30:00Z.';
}

/** RFC 3339 with any offset, turned into UTC with milliseconds. */
export const time = z
  .string()
  .overwrite(normalizeTime)
  .check(z.iso.datetime({ offset: true, abort: true, error: ({ input }) => timeFault(input) }))
  .refine((text) => Date.parse(text) >= 0 && Date.parse(text) < YEAR_10000, 'Must lie in the years 1970 to 9999.')
  .transform((text) => new Date(text).toISOString());

const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** A field that is null counts as left out. zod would silently drop the key `__proto__`, so that is refused. */
function givenEntries(record: Record<string, unknown>, noun: string, context: z.RefinementCtx): [string, unknown][] {
  if (Object.hasOwn(record, '__proto__')) context.addIssue(`A ${noun} cannot be named "__proto__".`);
  return Object.entries(record).filter(([, value]) => value !== null && value !== undefined);
}

const isExact = (value: unknown): value is number =>
  typeof value === 'number' && Math.abs(value) <= Number.MAX_SAFE_INTEGER;

export const labels = z.preprocess(
  (value, context) => {
    if (!isRecord(value)) return value;
    const entries = givenEntries(value, 'label', context);
    // Describing an error costs far more than finding it, so zod sees only as many bad labels as are reported.
    const faulty = entries.filter(
      ([key, text]) => (typeof text !== 'string' && !isExact(text)) || !key || !isShort(key) || !isStorable(key),
    );
    if (faulty.length > MAX_ERRORS) return Object.fromEntries(faulty.slice(0, MAX_ERRORS));
    if (Object.values(value).every((text) => typeof text === 'string')) return value;
    return Object.fromEntries(entries.map(([key, text]) => [key, isExact(text) ? String(text) : text]));
  },
  z.record(name, z.string({ error: ({ input }) => (typeof input === 'number' ? NOT_EXACT : undefined) })),
);

/** A measure is named in lists such as `sum=measure.a,measure.b`, so its name holds no comma or space. */
export const MEASURE_NAME = /^[\w.:-]{1,64}$/;
export const measureName = z.string().regex(MEASURE_NAME, 'Use 1 to 64 letters, digits, "_", ".", ":" and "-".');

export const measures = z.preprocess(
  (value, context) => {
    if (!isRecord(value)) return value;
    const entries = givenEntries(value, 'measure', context);
    if (entries.length <= LIMITS.measuresPerRun)
      return entries.length === Object.keys(value).length ? value : Object.fromEntries(entries);
    context.addIssue(`More than ${LIMITS.measuresPerRun} measures.`);
    return {};
  },
  z.record(measureName, z.number().min(Number.MIN_SAFE_INTEGER).max(Number.MAX_SAFE_INTEGER)),
);

export const httpUrl = z
  .string()
  .max(2000, 'Longer than 2000 characters.')
  .refine((text) => /^\s*https?:\/\//i.test(text) && URL.canParse(text), {
    error: 'Must be a URL that starts with https:// or http://.',
    abort: true,
  })
  .refine((text) => !new URL(text).username && !new URL(text).password, {
    error: 'Must not hold a user name or password.',
  })
  .transform((text) => new URL(text).href);

export const nextCursor = z.string().nullable().describe('Send it as cursor for the next page; null on the last.');
