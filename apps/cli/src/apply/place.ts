// A value of the YAML file that knows its line, so that any mistake in it can be reported there.
import { dirname } from 'node:path';
import type { z } from 'zod';
import { Problem, validate, type FieldError } from '#protocol';
import { RunfeedError } from '#client';
import { readText } from '../shared/terminal.js';
import { childOf, conform } from './conform.js';
import { hintAtInvisible } from './invisible.js';
import { YamlFile } from './yaml-file.js';

export const isMapping = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

export class Place {
  constructor(
    readonly file: YamlFile,
    readonly value: unknown,
    /** The same value, with each scalar as the file has it. */
    private readonly written: unknown,
    private readonly path: string[] = [],
  ) {}

  child(step: string): Place {
    return new Place(this.file, childOf(this.value, step), childOf(this.written, step), [...this.path, step]);
  }

  /** Gives the fields of a mapping. Anything else is a mistake, since an empty value could be a list that was cut off. */
  fields(): [name: string, place: Place][] {
    if (isMapping(this.value)) return Object.keys(this.value).map((name) => [name, this.child(name)]);
    this.mistake('Must be a mapping, with lines of the form "name: ...". Write {} for an empty one.');
    return [];
  }

  describe(detail: string): string {
    return this.file.describe(this.file.offsetOf(this.path), this.#named(detail));
  }

  mistake(detail: string): undefined {
    this.file.mistake(this.file.offsetOf(this.path), this.#named(detail));
  }

  /**
   * Checks the value, or what was made of it, after giving its parts the types that the schema asks for. It gives `undefined`
   * after a mistake. Those in the `skipped` fields have been reported already.
   */
  parse<Schema extends z.ZodType>(schema: Schema, given = this.value, skipped: string[] = []) {
    const { value, faults } = conform(schema, given, this.written);
    const reported = [...skipped];
    for (const { path, detail } of faults) {
      path.reduce((place: Place, step) => place.child(String(step)), this).mistake(detail);
      reported.push(path.filter((step) => typeof step === 'string').join('.'));
    }
    try {
      const parsed = validate(schema, value, '');
      return faults.length === 0 ? parsed : undefined;
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      return this.#blame(error.extras.errors?.filter(({ field }) => !reported.includes(field)) ?? []);
    }
  }

  /** Makes a mistake of a refusal, by the server or by one of its rules. An outage is none, so it is thrown. */
  async check<Result>(attempt: () => Result | Promise<Result>): Promise<Result | undefined> {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof Problem || error instanceof RunfeedError)) throw error;
      if (![400, 403, 409, 410, 413].includes(error.status)) throw error;
      const errors = error instanceof Problem ? error.extras.errors : error.errors;
      return errors ? this.#blame(errors) : this.mistake(error.message);
    }
  }

  #blame(errors: FieldError[]): undefined {
    for (const { index, field, detail } of errors) {
      const place = (index === undefined ? this : this.child(String(index))).#find(field ? field.split('.') : []);
      const isMissing = place.value === undefined && /^Invalid (input|option)/.test(detail);
      const needsQuotes = ['number', 'boolean'].includes(typeof place.value) && detail.startsWith('Must be a string');
      const hint = needsQuotes ? 'Put it in quotes.' : hintAtInvisible(place.value);
      place.mistake(isMissing ? 'Is missing.' : [detail, hint].join(' ').trim());
    }
  }

  /** A name may itself hold dots, as `label.region` does. */
  #find(steps: string[]): Place {
    const [first, ...rest] = steps;
    if (first === undefined) return this;
    const whole = this.child(steps.join('.'));
    return whole.value === undefined ? this.child(first).#find(rest) : whole;
  }

  #named(detail: string): string {
    // Nearly every path begins with "workspaces", which would say nothing.
    const path = this.path.slice(this.path.length > 1 ? 1 : 0).join('.');
    return path ? `${path}: ${detail}` : detail;
  }
}

export async function openFile(path: string): Promise<Place> {
  const file = new YamlFile(path === '-' ? 'stdin' : path, dirname(path), await readText(path));
  const { value, written } = file.read();
  return new Place(file, value, written);
}
