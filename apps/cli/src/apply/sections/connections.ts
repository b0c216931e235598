import { RESOURCES, type ConnectionChange } from '#protocol';
import { readEntries, type Entries } from '../entries.js';
import type { Section } from '../plan.js';

const { id, input } = RESOURCES.connections;

export const connections: Section<Entries<ConnectionChange>> = {
  name: 'connections',

  read: (at) => readEntries(at, { name: id, schema: input, outside: { url: 'secret' } }),

  async plan(target, entries, section) {
    if (!target.needsOperator(section)) return;
    const calls = target.manage.connections;
    for (const entry of entries.values()) {
      const { name, spec, at } = entry;
      const check = await at.check(() => calls.check({ name, ...spec }));
      if (!check) continue;
      const current = await target.find('connections', name);
      if (current)
        target.save('connection', entry, check.changed, () => calls.change(name, spec, { ifMatch: current.etag }));
      else target.save('connection', entry, 'new', () => calls.create({ name, ...spec }));
    }
    for (const name of await target.pruneUnlisted('connections', section)) {
      const user = (await target.untouched('queries')).find(({ connection }) => connection === name);
      if (user) section.mistake(`The query ${user.name} uses ${name}. List the connection, or delete the query first.`);
    }
  },
};
