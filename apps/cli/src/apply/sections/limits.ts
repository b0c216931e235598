import { limitsInput, NO_LIMITS, type Limits } from '#protocol';
import { differences, type Section, type Target } from '../plan.js';

/** An admin may see its workspace's limits only as a part of its usage. */
async function readLimits({ exists, plan, manage, id }: Target): Promise<Limits & { etag?: string }> {
  if (!exists) return NO_LIMITS;
  return plan.me.role === 'operator' ? manage.limits.get(id) : (await manage.workspaces.usage()).limits;
}

/** A limit that the file leaves out is lifted only by `--prune`, since a shorter retention deletes data. */
export const limits: Section<Partial<Limits>> = {
  name: 'limits',

  read(at) {
    const all = at.parse(limitsInput);
    return all && Object.fromEntries(Object.entries(all).filter(([field]) => at.child(field).value !== undefined));
  },

  async plan(target, named, at) {
    const { etag, ...current } = await readLimits(target);
    const unnamed = differences(current, NO_LIMITS).filter((field) => !(field in named));
    const wanted = { ...(target.mayRemove('limits', unnamed) ? NO_LIMITS : current), ...named };
    const changed = differences(wanted, current);
    if (changed.length === 0 || !target.needsOperator(at)) return;
    const detail = changed
      .map((field) => `${field}: ${current[field] ?? 'none'} to ${wanted[field] ?? 'none'}`)
      .join(', ');
    const make = () => target.manage.limits.save(target.id, wanted, { ifMatch: etag });
    target.add({ action: 'update', kind: 'limits', detail, at, make });
  },
};
