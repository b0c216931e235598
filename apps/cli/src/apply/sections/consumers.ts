import type { z } from 'zod';
import { checkEventTypes, isKeyFault, RESOURCES, type Consumer } from '#protocol';
import { readEntries, type Entries, type Entry } from '../entries.js';
import { filterDifference } from '../filters.js';
import type { Place } from '../place.js';
import { differences, type Section, type Target } from '../plan.js';
import { describeCursor, losesItsKey, memberNames, start, startOf } from './cursors.js';
import { readerAfter } from './keys.js';

const schema = RESOURCES.consumers.input.extend({ after_seq: start });

type Spec = z.output<typeof schema>;

/** Another name is another consumer, so a renamed one would skip what the old one has not yet handled. */
async function planNew(target: Target, entry: Entry<Spec>, pruned: Consumer[]): Promise<void> {
  const { name, spec, at } = entry;
  if (pruned.length > 0 && spec.after_seq == null) {
    const others = pruned.map((each) => `${each.name} at ${each.cursor}`).join(', ');
    const fix = 'If it is renamed, give that cursor as after_seq. If not, give "after_seq: head".';
    return at.mistake(`This consumer is new, and another is pruned (${others}). ${fix}`);
  }
  const body = { ...spec, after_seq: await startOf(target, entry) };
  target.save('consumer', entry, 'new', () => target.manage.consumers.save(name, body, { ifNew: true }));
}

/** Without `key_name` it keeps its key while that may read, and then passes to the key in use. */
async function planChange(target: Target, entry: Entry<Spec>, current: Consumer): Promise<void> {
  const { name, spec, at } = entry;
  const { key_name: owner, state } = current;
  if (!spec.key_name && (await memberNames(target)).has(owner))
    return at.mistake(`The member ${owner} has a consumer of this name. Give key_name, or choose another name.`);
  const key_name = spec.key_name ?? ((await losesItsKey(target, owner, isKeyFault(state))) ? target.actor : undefined);
  const wanted = { max_attempts: spec.max_attempts, ...(key_name && { key_name }) };
  const changed = [...filterDifference(spec, current), ...differences(wanted, current)];
  target.save('consumer', entry, changed, () =>
    target.manage.consumers.save(name, { filter: spec.filter, ...wanted }, { ifMatch: current.etag }),
  );
  if (state === 'cursor_expired')
    target.plan.notes.push(`The cursor of the consumer ${name} of ${target.id} has expired. Rewind it to go on.`);
}

/** Nothing tells a consumer that a member made from one that a file gave to it, so neither is pruned. */
async function prunable(target: Target): Promise<Consumer[]> {
  const members = await memberNames(target);
  return (await target.unlisted('consumers')).filter(({ key_name }) => !members.has(key_name));
}

function prune(target: Target, pruned: Consumer[], at: Place): void {
  for (const consumer of pruned) {
    const { name, etag } = consumer;
    const make = () => target.manage.consumers.delete(name, { ifMatch: etag });
    target.add({ action: 'delete', kind: 'consumer', name, detail: describeCursor(consumer), at, make });
  }
}

export const consumers: Section<Entries<Spec>> = {
  name: 'consumers',
  scopes: ['read'],

  read: (at) => readEntries(at, { name: RESOURCES.consumers.id, schema }),

  async plan(target, entries, section) {
    const extra = await prunable(target);
    const names = extra.map(({ name }) => name);
    const pruned = target.mayRemove('consumers', names) ? extra : [];
    for (const entry of entries.values()) {
      const { name, spec, at } = entry;
      if (spec.key_name) await readerAfter(target, spec.key_name, at.child('key_name'));
      const current = await target.find('consumers', name);
      await at.check(() => checkEventTypes(spec.filter, current?.filter));
      await (current ? planChange(target, entry, current) : planNew(target, entry, pruned));
    }
    await target.checkRoom('consumers', section);
    prune(target, pruned, section);
  },
};
