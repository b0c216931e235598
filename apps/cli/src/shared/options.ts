import { InvalidArgumentError, Option, type Command } from 'commander';
import { splitFilter, type Filters } from '#client';
import { aboutFilter, FILTER_NAMES, FILTERS, readDuration, spellInOneUnit, type FilterName } from '#protocol';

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

export function measure(text: string, earlier: Record<string, number> = {}): Record<string, number> {
  const [[name, value] = ['', '']] = Object.entries(label(text));
  if (/^[+-]?\d*\.?\d+(e[+-]?\d+)?$/i.test(value.trim())) return { ...earlier, [name]: Number(value) };
  throw new InvalidArgumentError('Give a number with a point and no separators, as in cost_usd=1250.5.');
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

/** A comma is part of a text that is searched for. */
const texts = (text: string, earlier: string[] = []): string[] => [...earlier, nonEmpty(text)];

function filterOption(name: FilterName, isTaken = false): Option {
  const [placeholder, parse] = FILTERS[name].kind === 'search' ? ['text', texts] : ['values', list];
  return new Option(
    `--${isTaken ? 'filter-' : ''}${name.replaceAll('_', '-')} <${placeholder}>`,
    aboutFilter(name),
  ).argParser(parse);
}

function labelFilter(text: string, earlier: Record<string, string[]> = {}): Record<string, string[]> {
  const [[key, values] = ['', '']] = Object.entries(label(text));
  return { ...earlier, [`label.${key}`]: list(values, earlier[`label.${key}`]) };
}

const hasFlag = (command: Command, flag: string | undefined): boolean =>
  command.options.some(({ long }) => long === flag);

/** Where the command has a flag of a filter's name for something else, that filter's flag begins with `--filter-`. */
export function withFilters(command: Command): Command {
  command.optionsGroup(
    'Filters (values of one are alternatives, repeated or comma-separated, with \\, for a comma; all must hold):',
  );
  for (const name of FILTER_NAMES) command.addOption(filterOption(name, hasFlag(command, filterOption(name).long)));
  command.option('--label <key=values>', 'values of a label; different keys must all hold', labelFilter);
  command.option('--min-duration-ms <ms>', 'runs that took at least this long', decimal(0, 1e15));
  return command.option('--include-unthreaded', 'let events with no thread pass --thread-id').optionsGroup('Options:');
}

/** It needs the command only if that has taken a filter's flag. */
export function filtersOf(options: FilterOptions, command?: Command): Filters {
  const valuesOf = (name: FilterName): unknown => {
    const isTaken = command && hasFlag(command, filterOption(name, true).long);
    return (options as Record<string, unknown>)[filterOption(name, isTaken).attributeName()];
  };
  const all = {
    ...Object.fromEntries(FILTER_NAMES.map((name) => [name, valuesOf(name)])),
    min_duration_ms: options.minDurationMs,
    include_unthreaded: options.includeUnthreaded,
    ...options.label,
  };
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value !== undefined));
}
