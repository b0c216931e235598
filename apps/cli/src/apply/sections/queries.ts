import { z } from 'zod';
import { EVERYONE, RESOURCES, type Impact, type QueryCheck } from '#protocol';
import { asRead } from '../../shared/session.js';
import { readEntries, type Entries, type Entry } from '../entries.js';
import type { Section, Target } from '../plan.js';
import { connections } from './connections.js';
import { keys } from './keys.js';

const schema = RESOURCES.queries.input.extend({ accept_columns: z.array(z.string()).nullish() });

type Spec = z.output<typeof schema>;

/** Gives the URL that a query's connection is about to get, if it gets one. */
const nextUrlOf = (target: Target, { connection }: Spec): string | undefined =>
  target.changeOf('connection', connection) && target.declared(connections, connection)?.url;

/** Gives the exports that work now, and that this version of a stored query would stop. */
export async function stoppedBy(target: Target, name: string, spec: Spec): Promise<Impact['exports']> {
  const { connection, sql, params, keys: listed, mask } = spec;
  const change = { connection, sql, params, keys: listed, mask, connection_url: nextUrlOf(target, spec) };
  return (await target.manage.queries.impact(name, change)).exports;
}

async function checkExports(target: Target, { name, spec, at }: Entry<Spec>): Promise<void> {
  const untouched = new Set((await target.untouched('exports')).map((each) => each.name));
  if (untouched.size === 0) return;
  for (const { name: stopped, reason } of await stoppedBy(target, name, spec))
    if (untouched.has(stopped)) at.mistake(`This would stop the export ${stopped}. ${reason}`);
}

/** Nobody may be watching, so a column that its table has gained reaches members only once the file names it. */
function changesOf(target: Target, { name, spec, at }: Entry<Spec>, { changed, new_columns }: QueryCheck): string[] {
  if (!new_columns) return changed;
  const unnamed = new_columns.filter((column) => !spec.accept_columns?.includes(column)).join(', ');
  if (!unnamed) return [...changed, 'columns'];
  const fix = 'List each in accept_columns or in mask.';
  if (changed.length > 0) at.mistake(`Saving it would show members new or replaced columns: ${unnamed}. ${fix}`);
  else
    target.plan.notes.push(
      `The query ${name} of ${target.id} has new or replaced columns, which members do not get: ${unnamed}. ${fix}`,
    );
  return changed;
}

async function planQuery(target: Target, entry: Entry<Spec>): Promise<void> {
  const { name, spec, at } = entry;
  for (const [index, key] of (spec.keys ?? []).entries()) {
    if (key !== EVERYONE && !target.declared(keys, key) && !(await target.find('keys', key)))
      at.child('keys').child(String(index)).mistake(`There is no key ${key}.`);
  }
  const source = target.declared(connections, spec.connection);
  const connection_url = nextUrlOf(target, spec);
  if (!connection_url && !(await target.findStaying('connections', spec.connection))) {
    // If the file lists the connection, its own mistake has been reported.
    return source
      ? undefined
      : at.child('connection').mistake(`There is no connection ${spec.connection}, or it is pruned.`);
  }
  const { accept_columns: _accepted, ...fields } = spec;
  const check = await target.manage.queries.check({ name, ...fields, connection_url });
  const changed = changesOf(target, entry, check);
  const current = await target.find('queries', name);
  if (current && changed.length > 0) await checkExports(target, entry);
  target.save('query', entry, current ? changed : 'new', () =>
    target.manage.queries.save({ name, ...fields }, asRead(current)),
  );
}

export const queries: Section<Entries<Spec>> = {
  name: 'queries',
  scopes: ['read'],

  read: (at) => readEntries(at, { name: RESOURCES.queries.id, schema, outside: { sql: 'text' } }),

  async plan(target, entries, section) {
    for (const entry of entries.values()) await entry.at.check(() => planQuery(target, entry));
    await target.checkRoom('queries', section);
    for (const name of await target.pruneUnlisted('queries', section)) {
      const user = (await target.untouched('exports')).find(({ query }) => query === name);
      if (user) section.mistake(`The export ${user.name} uses ${name}. List the query, or delete the export first.`);
    }
  },
};
