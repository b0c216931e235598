// Providers keep adding kinds of content. What fits no kind of the record is kept as an item of the kind `other`.
import { exactJson, type CanonicalData } from '#protocol';

export interface OtherContent {
  kind: 'other';
  data: CanonicalData['other'];
}

/** Keeps an item whole. `type` is the provider's word for it, and `deltas` is what came for it afterwards. */
export function otherItem(type: string, value: unknown, deltas: unknown[] = []): OtherContent {
  return {
    kind: 'other',
    data: { type, json: exactJson(value), deltas: deltas.length > 0 ? exactJson(deltas) : undefined },
  };
}

/** Gathers values into one item for each type, so that a field which comes in every frame does not flood the record. */
export class OtherItems {
  private readonly byType = new Map<string, unknown[]>();

  add(type: string, value: unknown): void {
    const values = this.byType.get(type) ?? [];
    this.byType.set(type, values);
    values.push(value);
  }

  content(): OtherContent[] {
    return Array.from(this.byType, ([type, [first, ...later]]) => otherItem(type, first, later));
  }
}
