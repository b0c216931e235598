import { destinationsInput } from '#protocol';
import type { Section, Target } from '../plan.js';

const schema = destinationsInput.shape.destinations;

export const isAllowed = (destination: string, folders: string[]): boolean =>
  folders.some((folder) => destination.startsWith(folder));

const readStored = async (target: Target): Promise<{ destinations: string[]; etag?: string }> =>
  target.exists ? target.manage.destinations.get() : { destinations: [] };

/** Gives the folders that are allowed once the file is applied. */
export async function foldersAfter(target: Target): Promise<string[]> {
  const kept = target.prunes('destinations') ? [] : (await readStored(target)).destinations;
  return [...new Set([...kept, ...(target.specOf(destinations) ?? [])])];
}

export const destinations: Section<string[]> = {
  name: 'destinations',

  read: (at) => at.parse(schema),

  async plan(target, listed, at) {
    const [{ destinations: current, etag }, wanted] = [await readStored(target), await foldersAfter(target)];
    const [added, unlisted] = [
      wanted.filter((each) => !current.includes(each)),
      current.filter((each) => !listed.includes(each)),
    ];
    const removed = target.mayRemove('destinations', unlisted) ? unlisted : [];
    if (added.length + removed.length === 0 || !target.needsOperator(at) || !at.parse(schema, wanted)) return;
    for (const { name, destination } of await target.untouched('exports')) {
      if (isAllowed(destination, removed) && !isAllowed(destination, wanted))
        at.mistake(`The export ${name} writes to ${destination}. List its folder, or delete the export first.`);
    }
    const detail = [...added.map((each) => `add ${each}`), ...removed.map((each) => `remove ${each}`)].join(', ');
    const make = () => target.manage.destinations.save({ destinations: wanted }, { ifMatch: etag });
    target.add({ action: 'update', kind: 'destinations', detail, at, make });
  },
};
