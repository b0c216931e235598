// Lengths of time in the fields of a form. They always carry a unit, so a bare number is never taken for seconds.
import { readDuration, spellDuration } from '#protocol/lengths';

export const spellSeconds = (seconds: number | null | undefined): string =>
  seconds === null || seconds === undefined ? '' : spellDuration(seconds * 1000);

/** Gives milliseconds, or nothing for an empty field. `subject` starts the sentence of a refusal. */
export function millisecondsIn(given: string, subject: string, examples: string): number | undefined {
  const text = given.trim();
  const ms = readDuration(text);
  if (ms === undefined && text !== '')
    throw new Error(`${subject} must be a length of time with its unit, such as ${examples}.`);
  return ms;
}

export function wholeSecondsIn(text: string, subject: string, examples: string): number | undefined {
  const ms = millisecondsIn(text, subject, examples);
  if (ms === undefined) return undefined;
  if (ms === 0 || ms % 1000 !== 0) throw new Error(`${subject} must be whole seconds, and at least 1s.`);
  return ms / 1000;
}
