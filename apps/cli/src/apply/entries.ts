// Reads a section's named entries, with the values that they take from environment variables and other files.
import { resolve } from 'node:path';
import type { z } from 'zod';
import { fromFile, fromVariable } from '../shared/outside.js';
import { isMapping, type Place } from './place.js';

export interface Entry<Spec> {
  name: string;
  spec: Spec;
  at: Place;
}

export type Entries<Spec> = Map<string, Entry<Spec>>;

export interface EntryFormat<Spec> {
  name: z.ZodType<string>;
  schema: z.ZodType<Spec>;
  /**
   * The fields that may be `{env}` or `{file}`. A secret must be, and a text may also stand in the file itself. `secrets` is
   * a mapping whose every value is a secret.
   */
  outside?: Record<string, 'secret' | 'secrets' | 'text'>;
}

async function readOutside(at: Place): Promise<string | undefined> {
  const [[from, name] = [], ...more] = isMapping(at.value) ? Object.entries(at.value) : [];
  if (typeof name !== 'string' || more.length > 0 || (from !== 'env' && from !== 'file'))
    return at.mistake('Write { env: NAME } or { file: path }, to say where the value is.');
  try {
    if (from === 'env') return fromVariable(name);
    return await fromFile(resolve(at.file.folder, name), "A path starts at this file's folder.");
  } catch (error) {
    return at.mistake((error as Error).message);
  }
}

/** Leaves out a value that cannot be read, since its mistake is reported. */
async function readEachOutside(at: Place): Promise<Record<string, string>> {
  const values: [string, string][] = [];
  for (const [name, place] of at.fields()) {
    const value = await readOutside(place);
    if (value !== undefined) values.push([name, value]);
  }
  return Object.fromEntries(values);
}

/** A lone `${NAME}` is not taken for text, so that its mistake says to write `{ env: NAME }`. */
const isInline = (value: unknown): boolean =>
  typeof value === 'string' ? !/^\$\{?\w+\}?$/.test(value) : !isMapping(value);

async function readSpec<Spec>(at: Place, { schema, outside = {} }: EntryFormat<Spec>): Promise<Spec | undefined> {
  const given = Object.fromEntries(at.fields().map(([field, { value }]) => [field, value]));
  if (!isMapping(at.value)) return undefined;
  const unread: string[] = [];
  for (const [field, kind] of Object.entries(outside)) {
    if (given[field] === undefined || (kind === 'text' && isInline(given[field]))) continue;
    given[field] = await (kind === 'secrets' ? readEachOutside : readOutside)(at.child(field));
    if (given[field] === undefined) unread.push(field);
  }
  return at.parse(schema, given, unread);
}

export async function readEntries<Spec>(section: Place, format: EntryFormat<Spec>): Promise<Entries<Spec>> {
  const entries: Entries<Spec> = new Map();
  for (const [name, at] of section.fields()) {
    at.parse(format.name, name);
    const spec = await readSpec(at, format);
    if (spec) entries.set(name, { name, spec, at });
  }
  return entries;
}
