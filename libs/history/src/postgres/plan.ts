// Decides which rollups can answer a question, and for which parts of its window.
import { FILTERS, isMeasureField, type Condition, type GroupField } from '#protocol';
import type { Question } from '../history.js';

/** The rollups of this span that start within these times. */
export interface Segment {
  span: number;
  from: number;
  to: number;
}

export interface Plan {
  cube: string;
  /** A cube of causes holds only failures. This one then gives the other runs. */
  cubeOfOthers?: string;
  /** Whether the question needs more of a run than its status, rows and duration, which is all that an overflow knows. */
  needsGroups: boolean;
  /** These are adjacent, and in order. The rest of the window is read from the runs. */
  segments: Segment[];
}

const IN_EVERY_CUBE = ['will_retry', 'type', 'source', 'kind', 'connection_name', 'code', 'measures'];
const [WHO, WHAT, WHY] = [['key_name', 'visible_to'], ['name', 'title', 'query'], ['cause']];

const MINUTE_MS = 60_000;
export const DAY_MS = 86_400_000;
const SPANS = [DAY_MS, 60 * MINUTE_MS, MINUTE_MS];

/** The cubes that count-runs.sql fills, with what else each one knows. The smaller ones come first. */
const CUBES = [
  { cube: 'all', knows: [] },
  { cube: 'why', knows: WHY, cubeOfOthers: 'all' },
  { cube: 'what', knows: WHAT },
  { cube: 'who', knows: WHO },
  { cube: 'who why', knows: [...WHO, ...WHY], cubeOfOthers: 'who' },
  { cube: 'who what', knows: [...WHO, ...WHAT], spans: [DAY_MS, 15 * MINUTE_MS] },
];

export const facetOf = (field: GroupField): Condition['facet'] | 'workspace' =>
  field === 'workspace' ? field : field in FILTERS ? FILTERS[field as keyof typeof FILTERS].name : 'label';

/** Covers as much of a window as it can with whole spans, using the longest that fit. */
function cover(from: number, to: number, [span, ...shorter]: number[]): Segment[] {
  if (span === undefined) return [];
  const [start, end] = [Math.ceil(from / span) * span, Math.floor(to / span) * span];
  if (start >= end) return cover(from, to, shorter);
  return [...cover(from, start, shorter), { span, from: start, to: end }, ...cover(end, to, shorter)];
}

/** Covers each bucket by itself, so that no rollup lies in two. A day that is not one of UTC thus uses shorter spans. */
function segmentsOf({ since, until, buckets = [] }: Question, spans = SPANS): Segment[] {
  const cuts = buckets.filter((start) => start > since);
  if (cuts.some((cut) => cut % Math.min(...spans) !== 0)) return [];
  const segments: Segment[] = [];
  for (const segment of [since, ...cuts].flatMap((from, n) => cover(from, cuts[n] ?? until, spans))) {
    const last = segments.at(-1);
    if (last?.span === segment.span) last.to = segment.to;
    else segments.push(segment);
  }
  return segments;
}

/** Returns nothing if only the runs themselves can answer. */
export function planOf(question: Question): Plan | undefined {
  const { view, groupBy, sums = [] } = question;
  const facets = [
    ...view.conditions.flatMap((condition) => [condition.facet, 'orFacet' in condition && condition.orFacet]),
    ...groupBy.map(facetOf),
    view.subjects !== null && 'visible_to',
    sums.some(isMeasureField) && 'measures',
  ];
  const needed = facets.flatMap((facet) => (facet && facet !== 'status' && facet !== 'workspace' ? facet : []));
  const found = CUBES.find(({ knows }) => needed.every((facet) => [...IN_EVERY_CUBE, ...knows].includes(facet)));
  const segments = segmentsOf(question, found?.spans);
  if (!found || segments.length === 0) return undefined;
  return { cube: found.cube, cubeOfOthers: found.cubeOfOthers, needsGroups: needed.length > 0, segments };
}
