import type { CanonicalEnvelope, CanonicalList, StepEnvelope, StepList } from '#protocol';
import { sealedItems } from './canonical.js';
import type { Query, SealedItems } from './types.js';

export interface RunRecord {
  steps: StepEnvelope[];
  canonical?: SealedItems;
}

type Get = <Page>(list: 'steps' | 'canonical', query: Query) => Promise<Page>;

const limit = 1000;

/** What a snapshot leaves out of a large run, from the core's pages. */
export async function fetchRunRecord(get: Get): Promise<RunRecord> {
  const steps: StepEnvelope[] = [];
  let cursor: string | null = null;
  do {
    const page: StepList = await get('steps', { limit, cursor });
    steps.push(...page.steps);
    cursor = page.next_cursor;
  } while (cursor);
  return { steps, canonical: await fetchCanonical(get) };
}

async function fetchCanonical(get: Get): Promise<SealedItems | undefined> {
  const { seal, ...first } = await get<CanonicalList>('canonical', { limit });
  const events: CanonicalEnvelope[] = first.events;
  for (let cursor = first.next_cursor; cursor;) {
    const page = await get<CanonicalList>('canonical', { limit, cursor });
    if (page.seal?.revision !== seal?.revision) return fetchCanonical(get);
    events.push(...page.events);
    cursor = page.next_cursor;
  }
  return sealedItems(seal, events);
}
