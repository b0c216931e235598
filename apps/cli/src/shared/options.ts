import { InvalidArgumentError, Option, type Command } from 'commander';
import { splitFilter, type Filters } from '#client';
import { aboutFilter, FILTER_NAMES, readDuration, spellInOneUnit, type FilterName } from '#protocol';

export function wholeNumber(min = 0, max = Number.MAX_SAFE_INTEGER): (text: string) => number {
  const range = max === Number.MAX_SAFE_INTEGER ? `${min} or more` : `from ${min} to ${max}`;
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Give a whole number, ${range}.`);
  };
}

export function decimal(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^\d*\.?\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Give a number from ${min} to ${max}.`);
  };
}

export function seconds(text: string): number {
  const ms = readDuration(text);
  if (!ms) throw new InvalidArgumentError('Give a length with at least one unit, as in 90s, 15m, 1h30m, 7d or 2w.');
  if (ms % 1000 !== 0) throw new InvalidArgumentError('Give a whole number of seconds.');
  return ms / 1000;
}

export const spellSeconds = (length: number): string => spellInOneUnit(length * 1000);

/** Repeated and comma-separated values add up. An empty one is refused, so an unset variable cannot widen a feed. */
export function list(text: string, earlier: string[] = []): string[] {
  const values = splitFilter(text);
  if (values.includes('')) throw new InvalidArgumentError('A value is empty.');
  return [...earlier, ...values];
}

export function nonEmpty(text: string): string {
  if (text === '') throw new InvalidArgumentError('It is empty.');
  return text;
}

/** A URL drops "", "." and ".." from its path, which would send the request to another route. */
export function pathSegment(text: string): string {
  if (/^\.{0,2}$/.test(text)) throw new InvalidArgumentError('Nothing can have this name.');
  return text;
}

export function label(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const at = text.indexOf('=');
  if (at < 1) throw new InvalidArgumentError('Write it as name=value.');
  return { ...earlier, [text.slice(0, at)]: text.slice(at + 1) };
}

export const gatewayOption = (): Option =>
  new Option('--gateway-url <url>', 'where /events is, if not at --url').env('RUNFEED_GATEWAY_URL');

/** Returns a function that adds subcommands to `parent`, each of which takes the name or id of one resource. */
export function subcommandsWith(parent: Command, argument: string, about: string) {
  return (name: string, description: string): Command =>
    parent.command(name).description(description).argument(argument, about, pathSegment);
}

export interface FilterOptions {
  label?: Record<string, string[]>;
  minDurationMs?: number;
  includeUnthreaded?: boolean;
}

const filterOption = (name: FilterName): Option =>
  new Option(`--${name.replaceAll('_', '-')} <values>`, aboutFilter(name)).argParser(list);

function labelFilter(text: string, earlier: Record<string, string[]> = {}): Record<string, string[]> {
  const [[key, values] = ['', '']] = Object.entries(label(text));
  return { ...earlier, [`label.${key}`]: list(values, earlier[`label.${key}`]) };
}

export function withFilters(command: Command): Command {
  command.optionsGroup(
    'Filters (values of one are alternatives, repeated or comma-separated, with \\, for a comma; all must hold):',
  );
  for (const name of FILTER_NAMES) command.addOption(filterOption(name));
  command.option('--label <key=values>', 'values of a label; different keys must all hold', labelFilter);
  command.option('--min-duration-ms <ms>', 'runs that took at least this long', decimal(0, 1e15));
  return command.option('--include-unthreaded', 'let events with no thread pass --thread-id').optionsGroup('Options:');
}

export function filtersOf(options: FilterOptions): Filters {
  const given = options as Record<string, string[] | undefined>;
  const all = {
    ...Object.fromEntries(FILTER_NAMES.map((name) => [name, given[filterOption(name).attributeName()]])),
    min_duration_ms: options.minDurationMs,
    include_unthreaded: options.includeUnthreaded,
    ...options.label,
  };
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value !== undefined));
}
