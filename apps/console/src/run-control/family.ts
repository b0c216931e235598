// A stream cannot filter progress by parent, and would take one of a browser's six connections. So a run's family is
// read from history, again and again while its detail is open.
import type { Run, Runfeed } from '#client';
import { useLoaded, type Read } from '../shared/reads.js';

const MAX_DEPTH = 5;
const PARENTS_PER_READ = 100;
const RUNNING_MS = 1000;
/** A run that is over may yet be retried, or get a child. */
const FINISHED_MS = 5000;

export interface Family {
  /** The id is known even if the caller may not see that run. */
  parent?: { id: string; run?: Run };
  /** First attempt first, and empty if the run was never retried. */
  attempts: Run[];
  /** The runs below each run, oldest first. A child's retries are below its first attempt. */
  children: Map<string, Run[]>;
  /** What kept further descendants out. */
  cutBy?: 'size' | 'depth';
}

const isRetry = ({ attempt = 1, parent_run_id }: Run): boolean => attempt > 1 && parent_run_id !== undefined;

/** Reads a level at a time, so that the nearest `size` descendants are shown. */
async function readFamily(client: Runfeed, run: Run, size: number): Promise<Family> {
  const find = async (id: string): Promise<Run | undefined> => (await client.runs({ run_id: id, limit: 1 })).runs[0];
  const below = (ids: string[], limit: number) => client.runs({ parent_run_id: ids, limit });

  const firstId = (isRetry(run) && run.parent_run_id) || run.id;
  const own = await below([run.id], size);
  const [first, ofFirst] = firstId === run.id ? [run, own] : await Promise.all([find(firstId), below([firstId], size)]);
  const retries = ofFirst.runs.filter(isRetry);
  if (isRetry(run) && !retries.some(({ id }) => id === run.id)) retries.push(run);
  const attempts = [...(first && retries.length > 0 ? [first] : []), ...retries.reverse()];
  const family: Family = {
    attempts: attempts.sort((a, b) => (a.attempt ?? 1) - (b.attempt ?? 1)),
    children: new Map(),
  };
  if (first?.parent_run_id) family.parent = { id: first.parent_run_id, run: await find(first.parent_run_id) };

  let page = { ...own, runs: own.runs.filter((child) => !isRetry(child)) };
  const unread: { id: string; depth: number }[] = [];
  for (let depth = 1, room = size; ;) {
    for (const child of page.runs.toReversed()) {
      const parent = child.parent_run_id ?? '';
      family.children.set(parent, [...(family.children.get(parent) ?? []), child]);
      unread.push({ id: child.id, depth });
    }
    room -= page.runs.length;
    if (page.next_cursor !== null) return { ...family, cutBy: 'size' };
    if (!unread[0]) return family;

    const level = unread[0].depth;
    const count = Math.min(unread.filter((each) => each.depth === level).length, PARENTS_PER_READ);
    const ids = unread.splice(0, count).map(({ id }) => id);
    const isFull = room === 0 || level === MAX_DEPTH;
    [page, depth] = [await below(ids, isFull ? 1 : room), level + 1];
    if (isFull && page.runs.length > 0) return { ...family, cutBy: room === 0 ? 'size' : 'depth' };
  }
}

export function useFamily(client: Runfeed, run: Run, size: number): Read<Family> {
  const refreshMs = (family: Family | undefined): number => {
    const members = family && [run, family.parent?.run, ...family.attempts, ...[...family.children.values()].flat()];
    return members?.some((each) => each?.status === 'running') ? RUNNING_MS : FINISHED_MS;
  };
  const load = (): Promise<Family> => readFamily(client, run, size);
  return useLoaded(client, ['family', run.id], load, { refreshMs, revision: [run.status, size] });
}
