import { audiencesOf, EVERYONE, type Facets, type TextCondition, type View } from '#protocol';

type Facet = Exclude<TextCondition['facet'], 'visible_to'>;

/** The facets that tell streams apart, the most telling first. */
const INDEXED: readonly Facet[] = [
  'run_id',
  'thread_id',
  'parent_run_id',
  'trace_id',
  'name',
  'title',
  'query',
  'key_name',
  'started_by',
];

/** A recipient with more subjects times values than this is found by its subjects alone, which bounds its memory. */
const MAX_ENTRIES = 128;

export interface Indexed {
  readonly view: Pick<View, 'subjects'> & Partial<Pick<View, 'conditions' | 'follows'>>;
}

/** Where a recipient is filed under each of its subjects: by a facet's values, or with no facet under one name. */
function placeOf({ view }: Indexed): { facet?: Facet; values: (string | undefined)[] } {
  // The events of a followed run lack most of the fields that a token's filter asks for.
  const { conditions = [] } = view.follows?.parts ?? view;
  const subjects = audiencesOf(view.follows?.parts ?? view);
  for (const facet of INDEXED) {
    for (const condition of conditions) {
      if (condition.facet !== facet || condition.prefixes.length > 0) continue;
      if (condition.values.length * (subjects?.length ?? 1) > MAX_ENTRIES) continue;
      return { facet, values: condition.orAbsent ? [...condition.values, undefined] : condition.values };
    }
  }
  return { values: [undefined] };
}

/** A subject is never empty, so that stands for the recipients that see the whole workspace. */
const WHOLE = '';

function subjectsOf({ view }: Indexed): string[] {
  const subjects = audiencesOf(view.follows?.parts ?? view);
  return subjects ? [...subjects, EVERYONE] : [WHOLE];
}

/** Finds the recipients that may want an event, so that its cost does not grow with the streams that do not. */
export class RecipientIndex<Member extends Indexed> {
  /** By facet, then its value, then subject. */
  private readonly facets = new Map<Facet | undefined, Map<string | undefined, Map<string, Set<Member>>>>();

  add(recipient: Member): void {
    const { facet, values } = placeOf(recipient);
    const byValue = entryOf(this.facets, facet, () => new Map());
    for (const value of values) {
      const bySubject = entryOf(byValue, value, () => new Map());
      for (const subject of subjectsOf(recipient)) entryOf(bySubject, subject, () => new Set()).add(recipient);
    }
  }

  remove(recipient: Member): void {
    const { facet, values } = placeOf(recipient);
    const byValue = this.facets.get(facet);
    for (const value of values) {
      const bySubject = byValue?.get(value);
      for (const subject of subjectsOf(recipient)) {
        const peers = bySubject?.get(subject);
        if (peers?.delete(recipient) && peers.size === 0) bySubject?.delete(subject);
      }
      if (bySubject?.size === 0) byValue?.delete(value);
    }
    if (byValue?.size === 0) this.facets.delete(facet);
  }

  /** Visits each recipient at most once, and only if one of its subjects may see the event. */
  forEach(event: Facets, visit: (recipient: Member) => void): void {
    const audience = event.visible_to.includes(EVERYONE) ? [EVERYONE] : event.visible_to;
    const visited = audience.length > 1 ? new Set<Member>() : undefined;
    for (const [facet, byValue] of this.facets) {
      const bySubject = byValue.get(facet && event[facet]);
      if (!bySubject) continue;
      bySubject.get(WHOLE)?.forEach((recipient) => visit(recipient));
      for (const subject of audience) {
        for (const recipient of bySubject.get(subject) ?? []) {
          if (visited?.has(recipient)) continue;
          visited?.add(recipient);
          visit(recipient);
        }
      }
    }
  }
}

function entryOf<Key, Value>(map: Map<Key, Value>, key: Key, create: () => NoInfer<Value>): Value {
  const value = map.get(key) ?? create();
  map.set(key, value);
  return value;
}
