import type { CanonicalEnvelope, CanonicalItem, SealEnvelope } from '#protocol';
import type { SealedItems } from './types.js';

/** The items that `seal` closes, with their parts joined. Nothing, unless all of its events are there. */
export function sealedItems(seal: SealEnvelope | null, events: CanonicalEnvelope[]): SealedItems | undefined {
  const own = events.filter(({ revision }) => revision === seal?.revision);
  if (own.length !== seal?.events) return undefined;
  const items = new Map<number, Pick<CanonicalEnvelope, 'kind' | 'data'>>();
  own.sort((a, b) => a.index - b.index || a.part - b.part);
  for (const { index, kind, data } of own) {
    const item = items.get(index) ?? { kind, data: {} };
    items.set(index, item);
    for (const [name, value] of Object.entries(data)) {
      const before = item.data[name];
      item.data[name] = typeof before === 'string' && typeof value === 'string' ? before + value : value;
    }
  }
  return { revision: seal.revision, degraded: seal.degraded, items: [...items.values()] as CanonicalItem[] };
}
