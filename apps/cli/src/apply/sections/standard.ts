import type { z } from 'zod';
import type { CallOptions } from '#client';
import { checkEventTypes, RESOURCES, type Filter, type Kind } from '#protocol';
import { asRead } from '../../shared/session.js';
import { readEntries, type Entries, type Entry } from '../entries.js';
import { filterDifference } from '../filters.js';
import { differences, type Named, type Section, type Target } from '../plan.js';

type Settings = Record<string, unknown> & { filter?: Filter | null };

interface Extras<Spec, Item> {
  /** Fills in the defaults, so that an entry can be compared with what the server shows. */
  withDefaults?: (spec: Spec) => Settings;
  /** Reports the mistakes of an entry that is about to be saved. */
  check?: (target: Target, entry: Entry<Spec>, current: Item | undefined) => Promise<void>;
}

type Save = (name: string, spec: unknown, options: CallOptions) => Promise<unknown>;

/** Makes the section of a resource that has the standard calls. An entry is its input, and is compared field by field. */
export function standardSection<Spec extends Settings = Settings, Item = unknown>(
  name: Exclude<Named, 'keys'>,
  { withDefaults = (spec) => spec, check }: Extras<Spec, Item> = {},
): Section<Entries<Spec>> {
  const { id, input, noun, scopes = [] }: Kind = RESOURCES[name];

  function changedFields(spec: Spec, current: Settings): string[] {
    const wanted = withDefaults(spec);
    const plain = Object.keys(input.shape).flatMap((field) =>
      field === 'filter' ? [] : [[field, wanted[field]] as const],
    );
    return [...filterDifference(wanted, current), ...differences(Object.fromEntries(plain), current)];
  }

  return {
    name,
    scopes: [...scopes],
    read: (at) => readEntries(at, { name: id, schema: input as z.ZodType as z.ZodType<Spec> }),

    async plan(target, entries, section) {
      const { save } = target.manage[name] as unknown as { save: Save };
      for (const entry of entries.values()) {
        const current: (Settings & { etag: string }) | undefined = await target.find(name, entry.name);
        const changed = current ? changedFields(entry.spec, current) : 'new';
        if (changed.length === 0) continue;
        await entry.at.check(() => checkEventTypes(entry.spec.filter, current?.filter ?? {}));
        await check?.(target, entry, current as Item | undefined);
        target.save(noun, entry, changed, () => save(entry.name, entry.spec, asRead(current)));
      }
      await target.checkRoom(name, section);
      await target.pruneUnlisted(name, section);
    },
  };
}
