import { InvalidArgumentError, Option, type Command } from 'commander';
import type { CallOptions } from '#client';
import { EVERYONE, RESOURCES, type SavedQuery } from '#protocol';
import { label, list, nonEmpty, wholeNumber } from '../shared/options.js';
import { asRead, ifFound, UsageError } from '../shared/session.js';
import { note, readText } from '../shared/terminal.js';
import { Commands, type Given } from './commands.js';
import { flagOf, type Body } from './flags.js';
import { addRunQuery } from './run-query.js';
import { addVersions } from './versions.js';

type Params = Record<string, { type: string; optional?: boolean; default?: unknown; description?: string }>;

/** `false` comes from --no-param and --no-keys. */
interface SaveOptions {
  file?: string;
  param?: Params | false;
  keys?: string[] | false;
  describe?: Record<string, string>;
}

function declaration(text: string, earlier?: Params | false): Params {
  const [, name, type, optional, fallback] = /^(\w+):(\w+)(?:(\?)|=(.*))?$/s.exec(text) ?? [];
  if (!name || !type) throw new InvalidArgumentError('Write it as name:type, name:type? or name:type=default.');
  return { ...earlier, [name]: { type, optional: optional ? true : undefined, default: fallback } };
}

const names = (text: string, earlier?: string[] | false): string[] => list(text, earlier || []);

function paramsOf({ param, describe = {} }: SaveOptions, kept: Params = {}): Params {
  const params = Object.entries(param === false ? {} : (param ?? kept));
  const descriptions = new Map(Object.entries(describe));
  const stray = [...descriptions.keys()].find((described) => !params.some(([name]) => name === described));
  if (stray) throw new UsageError(`--describe names ${stray}, which is no parameter.`);
  return Object.fromEntries(
    params.map(([name, spec]) => [name, { ...spec, description: descriptions.get(name) ?? kept[name]?.description }]),
  );
}

/**
 * The API keeps only the mask of the latest version. Here every field that no flag changes is kept, so the query must not
 * change between the read and the save.
 */
async function nextVersion(
  given: Body,
  { session, options, name }: Given<SaveOptions>,
  call: CallOptions,
): Promise<Body> {
  const { file = '-' } = options;
  if (file === '-' && process.stdin.isTTY) throw new UsageError('Give the SQL with --file, or on standard input.');
  const sql = (await readText(file)).replaceAll('\r\n', '\n');
  if (sql.trim() === '') throw new UsageError('The SQL is empty. Give it with --file, or on standard input.');
  const latest = await ifFound(session.runfeed.manage.queries.get(name));
  const { connection, description, keys, timeout_seconds, max_rows } = latest ?? {};
  if (!given.connection && !connection) throw new UsageError('A new query needs --connection.');
  Object.assign(call, asRead(latest));
  // --no-keys and --no-mask give false.
  const changes = Object.entries(given).map(([field, value]) => [field, value === false ? [] : value] as const);
  const kept = { connection, description, keys, timeout_seconds, max_rows };
  return { ...kept, ...Object.fromEntries(changes), sql, params: paramsOf(options, latest?.params) };
}

async function showQuery(query: SavedQuery, { session: { output } }: Given<unknown>): Promise<void> {
  const { sql, ...fields } = query;
  if (output.isJson || !sql) return output.fields(query);
  await output.fields(fields);
  await output.verbatim(`\n${sql.trimEnd().replaceAll('\t', '    ')}\n`);
}

/** A key may be made after its query, so an unknown name is no error. More often it is a typo. */
async function showSaved(query: SavedQuery, given: Given<SaveOptions>): Promise<void> {
  await showQuery(query, given);
  const named = (given.options.keys || []).filter((key) => key !== EVERYONE);
  const known = named.length > 0 ? await given.session.runfeed.manage.keys.list() : [];
  for (const key of named.filter((each) => !known.some(({ name, revoked_at }) => name === each && !revoked_at)))
    note(`There is no key ${key} yet. Check its spelling.`);
}

function addSaveQuery(queries: Commands<'queries'>): void {
  const { shape } = RESOURCES.queries.input;
  const flags = {
    sql: new Option('-f, --file <path>', 'the SQL (default: standard input)').argParser(nonEmpty),
    connection: flagOf('connection', shape.connection).makeOptionMandatory(false),
    params: new Option('-p, --param <name:type>', 'repeat it for each; add ? if it is optional, or =default').argParser(
      declaration,
    ),
    keys: flagOf('keys', shape.keys).argParser(names),
    mask: flagOf('mask', shape.mask).argParser(names),
  };
  const description = 'Save a query, or its next version, which keeps what no flag changes';
  queries
    .add<'save', SaveOptions>('save', { description, flags, body: nextVersion, print: showSaved })
    .option('--no-param', 'it has no parameters')
    .option('--describe <name=text>', 'describe a parameter', label)
    .option('--no-keys', 'only admins may run it')
    .option('--no-mask', 'members are given every column');
}

export function addQueries(program: Command): void {
  const queries = new Commands(program, 'queries');
  queries.add('list', { readable: (query) => ({ ...query, params: Object.keys(query.params).join(',') || null }) });
  queries.add('get', { print: showQuery }).option('--version <number>', 'the latest by default', wholeNumber(1));
  addSaveQuery(queries);
  addVersions(queries);
  queries.add('delete');
  addRunQuery(queries.onOne('run', 'Run a query once, and stream its result to standard output'));
}
