import type { z } from 'zod';
import { invalid, type FieldError } from '../problem.js';

type Issue = z.core.$ZodIssue;

const MAX_ERRORS = 20;
const MAX_FIELD_CHARACTERS = 100;

const rejectsOutright = (branch: Issue[]): boolean =>
  branch.some((issue) => issue.code === 'invalid_type' && issue.path.length === 0);

function* explain(issues: Issue[], parent: PropertyKey[]): Generator<[PropertyKey[], string]> {
  for (const issue of issues) {
    const path = [...parent, ...issue.path];
    if (issue.code === 'unrecognized_keys') {
      for (const key of issue.keys) yield [[...path, key], 'Not known here. Check its spelling, or leave it out.'];
    } else if (issue.code === 'invalid_union' && issue.errors.length > 0) {
      // Of "one or many", only the branch with the input's own shape has anything useful to say.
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

/** Throws `validation_failed`. `whole` names the input, for faults that lie in no one field. */
export function validate<Schema extends z.ZodType>(schema: Schema, input: unknown, whole: string): z.output<Schema> {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const errors: FieldError[] = [];
  for (const [path, detail] of explain(result.error.issues, [])) {
    if (errors.push(fieldError(path, detail, whole)) === MAX_ERRORS) break;
  }
  const [first = { field: whole, detail: 'Not valid.' }, ...rest] = errors;
  throw invalid(first, ...rest);
}
