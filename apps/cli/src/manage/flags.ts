// Makes a command's flags from the schema of its request's body.
import { Option, type Command } from 'commander';
import { z } from 'zod';
import { decimal, filtersOf, label, list, nonEmpty, seconds, wholeNumber, withFilters } from '../shared/options.js';

/** Flags that take the place of those made for these fields. With `false`, a field has none. */
export type Overrides = Record<string, Option | false>;

export type Body = Record<string, unknown>;

/** Commander cannot hold null as a value, so this stands for it. */
const NONE = Symbol('none');

/** Gives the schema of the value itself, without the wrappers that make it optional or transform it. */
export function innermost(schema: z.core.$ZodType): z.core.$ZodType {
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodNullable) return innermost(schema.unwrap());
  return schema instanceof z.ZodPipe ? innermost(schema.in) : schema;
}

/** Reads a number. A number of seconds may also be a length such as 25h, and "none" clears one that is optional. */
function numberParser(field: string, { minValue, maxValue, format }: z.ZodNumber, mayBeNull: boolean) {
  const [min, max] = [Math.max(minValue ?? 0, 0), Math.min(maxValue ?? Infinity, Number.MAX_SAFE_INTEGER)];
  const read = format === 'safeint' ? wholeNumber(min, max) : decimal(min, max);
  return (text: string): unknown => {
    if (mayBeNull && text === 'none') return NONE;
    return read(field.endsWith('_seconds') && /[a-z]$/i.test(text) ? String(seconds(text)) : text);
  };
}

/** Turns a sentence into the style of commander's help. */
const helpOf = (sentence = ''): string =>
  sentence.replace(/^[A-Z](?![A-Z])/, (first) => first.toLowerCase()).replace(/\.$/, '');

/** Makes the flag of one field. `name` is for a flag that is not named after its field, and may include its placeholder. */
export function flagOf(field: string, schema: z.ZodType, name = `--${field.replaceAll('_', '-')}`): Option {
  const value = innermost(schema);
  const accepts = (given: unknown): boolean => schema.safeParse(given).success;
  const option = (placeholder: string): Option =>
    new Option(
      name.includes('<') ? name : `${name} ${placeholder}`.trim(),
      helpOf(schema.description),
    ).makeOptionMandatory(!accepts(undefined));
  if (value instanceof z.ZodBoolean) return option('');
  if (value instanceof z.ZodEnum) return option(`<${field}>`).choices(value.options.map(String));
  if (value instanceof z.ZodArray) return option('<values>').argParser(list);
  if (value instanceof z.ZodRecord) return option('<name=value>').argParser(label);
  if (value instanceof z.ZodNumber)
    return option(field.endsWith('_seconds') ? '<length>' : '<number>').argParser(
      numberParser(field, value, accepts(null)),
    );
  return option('<text>').argParser(accepts('') ? String : nonEmpty);
}

/** Adds a flag for each field, and returns the function that makes a body of the flags that were given. */
export function addFlags(command: Command, shape: Record<string, z.ZodType>, overrides: Overrides = {}): () => Body {
  const { filter, ...plain } = shape;
  const flags = Object.entries(plain).flatMap(([field, schema]) => {
    const flag = overrides[field] ?? flagOf(field, schema);
    return flag ? [{ field, flag }] : [];
  });
  for (const { flag } of flags) command.addOption(flag);
  if (filter) withFilters(command);
  return () => {
    const options = command.opts();
    const values = flags.map(({ field, flag }): [string, unknown] => [field, options[flag.attributeName()]]);
    const filters = filter ? filtersOf(options, command) : {};
    if (Object.keys(filters).length > 0) values.push(['filter', filters]);
    const given = values.filter(([, value]) => value !== undefined);
    return Object.fromEntries(given.map(([field, value]) => [field, value === NONE ? null : value]));
  };
}
