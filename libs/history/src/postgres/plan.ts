// Decides which rollups can answer a question, and for which parts of its window.
import { FILTERS, type Condition, type GroupField } from '#protocol';
import type { Question } from '../history.js';

/** The rollups of this span that start within these times. */
export interface Segment {
  span: number;
  from: number;
  to: number;
}

export interface Plan {
  cube: keyof typeof CUBES;
  /** Whether the question needs more of a run than its status, which is all that an overflow row knows. */
  needsGroups: boolean;
  /** These are adjacent, and in order. The rest of the window is read from the runs. */
  segments: Segment[];
}

const CUBES = {
  what: ['type', 'name', 'title', 'query', 'source', 'kind', 'connection_name', 'code'],
  who: ['key_name', 'visible_to'],
};

const SPANS = [86_400_000, 3_600_000, 60_000];

export const facetOf = (field: GroupField): Condition['facet'] | 'workspace' =>
  field === 'workspace' ? field : field in FILTERS ? FILTERS[field as keyof typeof FILTERS].name : 'label';

/** Covers as much of a window as it can with whole spans, using the longest that fit. */
function cover(from: number, to: number, [span, ...shorter]: number[]): Segment[] {
  if (span === undefined) return [];
  const [start, end] = [Math.ceil(from / span) * span, Math.floor(to / span) * span];
  if (start >= end) return cover(from, to, shorter);
  return [...cover(from, start, shorter), { span, from: start, to: end }, ...cover(end, to, shorter)];
}

/** Returns nothing if only the runs themselves can answer. */
export function planOf({ view, since, until, bucket, groupBy }: Question): Plan | undefined {
  const facets = [
    ...view.conditions.map(({ facet }) => facet),
    ...groupBy.map(facetOf),
    view.subjects !== null && 'visible_to',
  ];
  const needed = facets.flatMap((facet) => (facet && facet !== 'status' && facet !== 'workspace' ? facet : []));
  const cube = (['what', 'who'] as const).find((name) => needed.every((facet) => CUBES[name].includes(facet)));
  const segments = cover(
    since,
    until,
    SPANS.filter((span) => (bucket ?? span) % span === 0),
  );
  return cube && segments.length > 0 ? { cube, needsGroups: needed.length > 0, segments } : undefined;
}
