import { z } from 'zod';
import { runToEnd, type Pausable } from './json-body.js';
import { LIMITS } from './limits.js';
import { invalid, type FieldError } from './problem.js';

type Issue = z.core.$ZodIssue;

export const MAX_ERRORS = 20;
const MAX_FIELD_CHARACTERS = 100;

const rejectsOutright = (branch: Issue[]): boolean =>
  branch.some((issue) => issue.code === 'invalid_type' && issue.path.length === 0);

function* explain(issues: Issue[], parent: PropertyKey[]): Generator<[PropertyKey[], string]> {
  for (const issue of issues) {
    const path = [...parent, ...issue.path];
    if (issue.code === 'unrecognized_keys') {
      for (const key of issue.keys) yield [[...path, key], 'Not known here. Check its spelling, or leave it out.'];
    } else if (issue.code === 'invalid_union' && issue.errors.length > 0) {
      // In a `oneOrMany` union, only the branch that matches the input's shape has useful errors.
      yield* explain(issue.errors.find((branch) => !rejectsOutright(branch)) ?? issue.errors[0] ?? [], path);
    } else if (issue.code === 'invalid_key') {
      yield* explain(issue.issues, path);
    } else {
      yield [path, issue.message.endsWith('.') ? issue.message : `${issue.message}.`];
    }
  }
}

function fieldError(path: PropertyKey[], detail: string, whole: string): FieldError {
  const index = typeof path[0] === 'number' ? path[0] : undefined;
  const field = path.filter((step) => typeof step === 'string').join('.') || whole;
  return { index, field: field.slice(0, MAX_FIELD_CHARACTERS).toWellFormed(), detail };
}

function addErrors(errors: FieldError[], issues: Issue[], parent: PropertyKey[], whole: string): void {
  for (const [path, detail] of explain(issues, parent)) {
    if (errors.push(fieldError(path, detail, whole)) === MAX_ERRORS) return;
  }
}

function refuse(errors: FieldError[], whole: string): never {
  const [first = { field: whole, detail: 'Not valid.' }, ...rest] = errors;
  throw invalid(first, ...rest);
}

/** Throws `validation_failed`. `whole` names the input, for faults that lie in no one field. */
export function validate<Schema extends z.ZodType>(schema: Schema, input: unknown, whole: string): z.output<Schema> {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const errors: FieldError[] = [];
  addErrors(errors, result.error.issues, [], whole);
  return refuse(errors, whole);
}

const compiledSchemas = new WeakMap<z.ZodType, z.ZodType>();

/** Gives a schema that checks the same with generated code. That is made at its first use, so the schema must be a lasting one. */
export function compiled<Schema extends z.ZodType>(schema: Schema): Schema {
  let fast = compiledSchemas.get(schema);
  if (!fast) compiledSchemas.set(schema, (fast = z.compile(schema)));
  return fast as Schema;
}

const itemSchemas = new WeakMap<z.ZodType, z.ZodType>();

export function oneOrMany<Item extends z.ZodType>(item: Item): z.ZodUnion<readonly [Item, z.ZodArray<Item>]> {
  const schema = z.union([item, z.array(item).min(1, 'The batch is empty.').max(LIMITS.batchItems)]);
  itemSchemas.set(schema, item);
  return schema;
}

/** Works like `validate`, for the schema of a route's body. */
export function validateBody(schema: z.ZodType, input: unknown): unknown {
  const itemSchema = itemSchemas.get(schema);
  if (itemSchema && !Array.isArray(input)) return validate(compiled(itemSchema), input, 'body');
  return runToEnd(validateInSteps(schema, input));
}

/**
 * Works like `validateBody`, but checks a batch one item at a time and stops once it has enough errors to report. Each item
 * is replaced in place, so that the batch is never in memory twice.
 */
export function* validateInSteps(schema: z.ZodType, input: unknown): Pausable<unknown> {
  const item = itemSchemas.get(schema);
  const isBatch = Array.isArray(input) && input.length > 0 && input.length <= LIMITS.batchItems;
  if (!item || !isBatch) return validate(schema, input, 'body');
  const itemSchema = compiled(item);
  const errors: FieldError[] = [];
  for (let index = 0; index < input.length && errors.length < MAX_ERRORS; index++) {
    const result = itemSchema.safeParse(input[index]);
    if (result.success) input[index] = result.data;
    else addErrors(errors, result.error.issues, [index], 'body');
    yield;
  }
  return errors.length > 0 ? refuse(errors, 'body') : (input as unknown[]);
}
