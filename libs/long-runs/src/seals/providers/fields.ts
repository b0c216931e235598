import { z } from 'zod';
import { exactJson, type CanonicalData } from '#protocol';
import { fieldsBeyond, holdsContent } from './other-items.js';

/** Providers mark a missing value either with null or by omitting the field. */
export const optional = <Schema extends z.ZodType>(schema: Schema) =>
  schema.nullish().transform((value) => value ?? undefined);

/** Stops at the first bad element, where `z.array` would describe each of many thousands. */
export const listOf = <Element>(schema: z.ZodType<Element>) =>
  z.custom<unknown[]>(Array.isArray).transform((list, context) => {
    const elements: Element[] = [];
    for (const raw of list) {
      const element = schema.safeParse(raw);
      if (!element.success) {
        context.addIssue('Holds a malformed element.');
        break;
      }
      elements.push(element.data);
    }
    return elements;
  });

export const optionalText = optional(z.string());
export const tokenCount = optional(z.int().min(0));

/** An index into one of a response's lists. */
export const position = z.int().min(0).max(1_000_000);

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** Any object, passed on as it is. */
export const anyObject = z.custom<Record<string, unknown>>(isRecord);

/** Any object that names its type, passed on as it is. */
export const typed = z.custom<Record<string, unknown> & { type: string }>(
  (value) => isRecord(value) && typeof value.type === 'string',
);

/** The types that a union of objects tells apart. */
export const typesOf = (union: { options: readonly { shape: { type: { values: Set<string> } } }[] }): Set<unknown> =>
  new Set(union.options.flatMap(({ shape }) => [...shape.type.values]));

const errorFields = z.object({
  message: z.string(),
  code: optional(z.union([z.string(), z.number()])),
  type: optionalText,
});
const errorDetails = fieldsBeyond(Object.keys(errorFields.shape));

/** An error of an unusual shape is still an error, so its JSON becomes the message. */
export const providerError = z.custom(holdsContent).transform((raw): CanonicalData['error'] => {
  const error = errorFields.safeParse(raw).data;
  if (!error || !isRecord(raw)) return { message: textOrJson(raw) };
  const rest = errorDetails(raw);
  const details = rest.length > 0 ? exactJson(Object.fromEntries(rest)) : undefined;
  return { message: error.message, code: error.code?.toString() ?? error.type, details };
});

export const textOrJson = (value: unknown): string => (typeof value === 'string' ? value : exactJson(value));

export const citationsOf = (list: unknown[]): string | undefined => (list.length > 0 ? exactJson(list) : undefined);

export const byPosition = <Value>(places: Map<number, Value>): [number, Value][] =>
  [...places].sort(([a], [b]) => a - b);

export const inOrder = <Value>(places: Map<number, Value>): Value[] => byPosition(places).map(([, value]) => value);

export function withoutUndefined<Fields extends object>(fields: Fields): Fields {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as Fields;
}
