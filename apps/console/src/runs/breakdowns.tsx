// The figures of a board by cause and by title. Choosing a line filters the board by it.
import { memo, useState, useSyncExternalStore, type ReactNode } from 'react';
import { formatCount, formatDuration, formatShare } from '../shared/format.js';
import { Link, useParams } from '../shell/navigation.js';
import { pastBuckets } from './charts.js';
import { exactly, literal } from './filters.js';
import { isAnswer, type Counts, type Group, type LiveCounts } from './live-counts.js';

const SHOWN_CAUSES = 5;

function Gap({ part, empty }: { part: Counts['titles']; empty: string }): ReactNode {
  if (isAnswer(part) && part.groups.length > 0) return null;
  return <p className="muted">{isAnswer(part) ? empty : part?.message}</p>;
}

function TopCauses({ causes }: Pick<Counts, 'causes'>): ReactNode {
  const [showsAll, setShowsAll] = useState(false);
  const groups = isAnswer(causes) ? causes.groups.toSorted((a, b) => b.count - a.count) : [];
  const most = groups[0]?.count ?? 1;
  return (
    <section className="panel causes" aria-label="Top causes">
      <h2>Top causes</h2>
      <Gap part={causes} empty="Nothing failed in this range." />
      {groups.slice(0, showsAll ? undefined : SHOWN_CAUSES).map(({ key: { code, cause }, count }) => {
        const content = (
          <>
            <i style={{ width: `${(100 * count) / most}%` }} />
            <bdi>{code ?? cause ?? (cause === null ? 'No code or message' : 'No code')}</bdi>{' '}
            <b>{formatCount(count)}</b>
          </>
        );
        const filter = code ? { code: literal(code), cause: '' } : cause && { code: '', cause: literal(cause) };
        return filter ? (
          <Link key={JSON.stringify(filter)} to={{ view: 'failures', ...filter }} title={code ?? cause ?? ''}>
            {content}
          </Link>
        ) : (
          <div key="none">{content}</div>
        );
      })}
      {groups.length > SHOWN_CAUSES && (
        <button onClick={() => setShowsAll(!showsAll)}>{showsAll ? 'Show fewer' : 'Show more'}</button>
      )}
    </section>
  );
}

const sum = (counts: number[]): number => counts.reduce((total, count) => total + count, 0);

/** How much busier the second half of the range was than the first, from -1 to 1. */
function growthOf(trend: number[]): number {
  const half = Math.floor(trend.length / 2);
  const [before, after] = [sum(trend.slice(0, half)), sum(trend.slice(trend.length - half))];
  return (after - before) / Math.max(1, after + before);
}

const TREND_BARS = 20;

function Trend({ trend }: { trend: number[] }): ReactNode {
  const size = Math.ceil(trend.length / TREND_BARS);
  const bars = Array.from({ length: Math.ceil(trend.length / size) }, (_, n) =>
    sum(trend.slice(n * size, (n + 1) * size)),
  );
  const [top, growth] = [Math.max(1, ...bars), growthOf(trend)];
  const label = Math.abs(growth) < 0.1 ? 'Steady' : growth > 0 ? 'Rising' : 'Falling';
  return (
    <svg className="trend" viewBox={`0 0 ${bars.length} 1`} preserveAspectRatio="none" role="img" aria-label={label}>
      <path d={bars.map((count, x) => `M${x} 1v${-count / top}h.8V1z`).join('')} />
    </svg>
  );
}

type Line = Group & { trend: number[] };

const COLUMNS: Record<string, (line: Line) => number | string> = {
  Title: ({ key }) => key.title ?? '',
  Runs: ({ count }) => count,
  Errors: ({ count, errors }) => errors / count,
  p95: ({ p95_ms }) => p95_ms ?? -1,
  Trend: ({ trend }) => growthOf(trend),
};

function Titles({ titles, timeline }: Counts): ReactNode {
  const [sort, setSort] = useState({ column: 'Runs', sign: -1 });
  const length = timeline ? pastBuckets(timeline).length : 0;
  const valueOf = (line: Line): number | string => COLUMNS[sort.column]?.(line) ?? 0;
  const lines = (isAnswer(titles) ? titles.groups : [])
    .map((group) => ({ ...group, trend: Array.from({ length }, (_, n) => group.trend?.[n] ?? 0) }))
    .sort((first, second) => {
      const [a, b] = [valueOf(first), valueOf(second)];
      return sort.sign * (typeof a === 'string' ? a.localeCompare(String(b)) : a - Number(b));
    });
  const sortBy = (column: string): void =>
    setSort({ column, sign: column === sort.column ? -sort.sign : column === 'Title' ? 1 : -1 });
  return (
    <section className="panel titles" aria-label="By title">
      <table>
        <thead>
          <tr>
            {Object.keys(COLUMNS).map((column) => (
              <th
                key={column}
                aria-sort={column !== sort.column ? undefined : sort.sign > 0 ? 'ascending' : 'descending'}
              >
                <button onClick={() => sortBy(column)}>{column}</button>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {lines.map(({ key: { title }, count, errors, p95_ms, trend }) => (
            <tr key={title ?? ''}>
              <th scope="row">
                {title ? (
                  <Link to={{ title: exactly('title', title) }} title={title}>
                    <bdi>{title}</bdi>
                  </Link>
                ) : (
                  <span className="muted">Unnamed</span>
                )}
              </th>
              <td>{formatCount(count)}</td>
              <td className={errors > 0 ? 'error' : 'muted'}>{formatShare(errors, count)}</td>
              <td>{formatDuration(p95_ms)}</td>
              <td>
                <Trend trend={trend} />
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      <Gap part={titles} empty="No run ended in this range." />
      {isAnswer(titles) && titles.has_more && <p className="muted">These are the {lines.length} commonest titles.</p>}
    </section>
  );
}

export const Breakdowns = memo(function Breakdowns({ counts }: { counts: LiveCounts }): ReactNode {
  // The links hold the present address.
  useParams();
  const snapshot = useSyncExternalStore(counts.listen, counts.snapshot);
  return (
    <div className="breakdowns">
      {(snapshot.causes ?? !snapshot.timeline) && <TopCauses causes={snapshot.causes} />}
      <Titles {...snapshot} />
    </div>
  );
});
