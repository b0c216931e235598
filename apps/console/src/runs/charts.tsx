import { memo, useMemo, useState, useSyncExternalStore, type ReactNode } from 'react';
import type { Stats } from '#client';
import { serverNow } from '../shared/clock.js';
import { formatCount, formatDuration, formatShare, formatShort, formatTime, NONE } from '../shared/format.js';
import { Alert } from '../shared/status.js';
import { navigate } from '../shell/navigation.js';
import type { LiveCounts } from './live-counts.js';
import { Plot, type Series } from './plot.js';
import { addressOf, boundsOf } from './range.js';

type Summary = Stats['total'];

interface ChartKind {
  title: string;
  /** Gives the large figure and the words beside it, for runs that ended within so many seconds. */
  figures: (runs: Summary, seconds: number) => [string, string];
  series: (Omit<Series, 'values'> & { of: (runs: Summary) => number | null })[];
  format: (value: number) => string;
  isWhole?: boolean;
}

function formatRate(count: number, seconds: number): string {
  const [length, unit] = (
    [
      [1, 's'],
      [60, 'min'],
    ] as const
  ).find(([each]) => count * each >= seconds) ?? [3600, 'h'];
  return `${formatShort((count * length) / seconds)}/${unit}`;
}

const COUNTED = { format: formatShort, isWhole: true };

const RATE: ChartKind = {
  ...COUNTED,
  title: 'Rate',
  figures: ({ count }, seconds) => [formatRate(count, seconds), `${formatCount(count)} finished`],
  series: [{ colour: '--accent', of: ({ count }) => count }],
};
const ERRORS: ChartKind = {
  ...COUNTED,
  title: 'Errors',
  figures: ({ count, errors }) => [formatShare(errors, count), `${formatCount(errors)} failed`],
  series: [{ colour: '--danger', of: ({ errors }) => errors }],
};
const FAILURES: ChartKind = {
  ...ERRORS,
  figures: ({ errors }, seconds) => [formatRate(errors, seconds), `${formatCount(errors)} failed`],
};
const LATENCY: ChartKind = {
  title: 'Latency',
  figures: ({ p50_ms, p95_ms }) => [formatDuration(p95_ms), `p95 · median ${formatDuration(p50_ms)}`],
  series: [
    { colour: '--latency', isFaint: true, of: ({ p95_ms }) => p95_ms },
    { colour: '--latency', of: ({ p50_ms }) => p50_ms },
  ],
  format: formatDuration,
};

interface ChartProps {
  kind: ChartKind;
  total: Summary | undefined;
  buckets: Stats['buckets'];
  counts: LiveCounts;
}

function Chart({ kind, total, buckets, counts: { range, bucketMs } }: ChartProps): ReactNode {
  const [hovered, setHovered] = useState<number>();
  const [starts, series] = useMemo(
    () => [
      buckets.map(({ start }) => Date.parse(start)),
      kind.series.map(({ of, ...look }) => ({ ...look, values: buckets.map(of) })),
    ],
    [kind, buckets],
  );
  const [since, until] = boundsOf(range);
  const [headline, note] = total ? kind.figures(total, (until - since) / 1000) : [NONE, ''];
  const bucket = buckets[hovered ?? -1];
  return (
    <figure className="panel chart" aria-label={kind.title}>
      <figcaption>
        <h2>{kind.title}</h2>
        <strong>{headline}</strong> <span>{note}</span>
      </figcaption>
      <Plot
        label={`${kind.title} over time. The highest bar is ${kind.format(Math.max(0, ...(series[0]?.values ?? []).map(Number)))}.`}
        starts={starts}
        bucketMs={bucketMs}
        series={series}
        format={kind.format}
        isWhole={kind.isWhole}
        onHover={setHovered}
        onSelect={(from, to) => navigate(addressOf({ since: from, until: to }))}
      />
      <output aria-live="off">
        {bucket && `${formatTime(bucket.start)} · ${kind.figures(bucket, bucketMs / 1000).join(' ')}`}
      </output>
    </figure>
  );
}

/** Leaves out the empty buckets that lie ahead. */
export function pastBuckets({ buckets }: Stats): Stats['buckets'] {
  return buckets.slice(
    0,
    1 + buckets.findLastIndex(({ start, count }) => count > 0 || Date.parse(start) <= serverNow()),
  );
}

export const Charts = memo(function Charts(props: { counts: LiveCounts; failuresOnly: boolean }): ReactNode {
  const { counts, failuresOnly } = props;
  const { timeline, error } = useSyncExternalStore(counts.listen, counts.snapshot);
  const buckets = timeline ? pastBuckets(timeline) : [];
  return (
    <>
      <div className="charts" data-since={timeline?.since} aria-busy={!timeline && !error}>
        {(failuresOnly ? [FAILURES, LATENCY] : [RATE, ERRORS, LATENCY]).map((kind) => (
          <Chart key={kind.title} kind={kind} total={timeline?.total} buckets={buckets} counts={counts} />
        ))}
      </div>
      <Alert error={error} />
    </>
  );
});
