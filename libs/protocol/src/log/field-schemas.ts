// Turns rows of the table of fields into schemas.
import { z } from 'zod';
import { count, labels, measures, name, slug, subject, time, traceparent, uuid, visibleTo } from '../fields.js';
import { ABOUT_FIELDS, FIELD_LIST, type Field, type FieldKind, type FIELDS, type FieldsWith } from './field-table.js';

export const FINAL_STATUSES = ['success', 'error', 'cancelled'] as const;
export const RUN_STATUSES = [...FINAL_STATUSES, 'running'] as const;
export type RunStatus = (typeof RUN_STATUSES)[number];

/** The events that end a run, or record one that is over. */
export const FINAL_RUN_TYPES = ['query.run', 'run.finished'] as const;

export const instant = z.string().meta({ format: 'date-time' });
export const id = z.string().meta({ format: 'uuid' });
export const progress = z.object({ done: z.number(), total: z.number().optional(), message: z.string().optional() });

const text = z.string();
const status = z.enum(RUN_STATUSES);
const trace = text.toLowerCase().regex(/^[\da-f]{32}$/, 'Must be 32 hex digits: the second field of a traceparent.');

/** Each kind as a request must give it, and as a reply has it. */
export const KINDS = {
  name: { input: name, output: text },
  slug: { input: slug, output: text },
  subject: { input: subject, output: text },
  subjects: { input: visibleTo, output: z.array(text) },
  uuid: { input: uuid, output: id },
  trace: { input: trace, output: text },
  traceparent: { input: traceparent, output: text },
  status: { input: status, output: status },
  count: { input: count, output: count },
  ordinal: { input: count.min(1), output: count },
  duration: { input: z.number().min(0), output: z.number() },
  timeout: { input: z.number().min(0.1).max(86_400), output: z.number() },
  time: { input: time, output: instant },
  text: { input: text, output: text },
  flag: { input: z.boolean(), output: z.boolean() },
  search: { input: name, output: text },
  measures: { input: measures, output: z.record(text, z.number()) },
  labels: { input: labels, output: z.record(text, text) },
  progress: { input: progress, output: progress },
} satisfies Record<FieldKind, Record<Side, z.ZodType>>;

type Side = 'input' | 'output';
type SchemasOf<Name extends keyof typeof FIELDS> = (typeof KINDS)[(typeof FIELDS)[Name]['kind']];

function shapeOf(side: Side, isWanted: (field: Field) => boolean): unknown {
  const entries = FIELD_LIST.filter(isWanted).map((field) => {
    const schema = side === 'input' ? KINDS[field.kind].input.nullish() : KINDS[field.kind].output.optional();
    const about = ABOUT_FIELDS[field.name]?.[side];
    return [field.name, about ? schema.describe(about) : schema];
  });
  return Object.fromEntries(entries);
}

/** The fields that a writer gives at these moments. Each may be left out, or be null. */
export function givenShape<Moment extends NonNullable<Field['given']>>(...moments: Moment[]) {
  return shapeOf('input', ({ given }) => moments.some((moment) => moment === given)) as {
    [Name in FieldsWith<{ given: Moment }>]: z.ZodOptional<z.ZodNullable<SchemasOf<Name>['input']>>;
  };
}

/** The fields of one part of a run's envelope. Each may be absent. */
export function envelopeShape<Part extends 'run' | 'entry'>(part: Part) {
  return shapeOf('output', ({ of }) => of === part) as {
    [Name in FieldsWith<{ of: Part }>]: z.ZodOptional<SchemasOf<Name>['output']>;
  };
}
