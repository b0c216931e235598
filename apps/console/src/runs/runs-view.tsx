import { useEffect, useMemo, useSyncExternalStore, type ReactNode } from 'react';
import type { Me } from '#client';
import { formatCount } from '../shared/format.js';
import { useLoaded, useRead } from '../shared/reads.js';
import { Alert, ConnectionBadge } from '../shared/status.js';
import { Link, navigate, useParams } from '../shell/navigation.js';
import { actorOf, type Session } from '../shell/session.js';
import { Breakdowns } from './breakdowns.js';
import { Charts } from './charts.js';
import { FilterBar } from './filter-bar.js';
import { filtersIn } from './filters.js';
import { addressOf, DAY_MS, lengthMs, rangeIn } from './range.js';
import { RangePicker } from './range-picker.js';
import { RunDetail } from './run-detail.js';
import { RunFeed, type FeedSnapshot } from './run-feed.js';
import { runAddress } from './run-rows.js';
import { RunTable } from './run-table.js';

const NEWS_MS = 1000;

const BOARDS = {
  ops: { title: 'All runs', empty: 'No runs yet. Record one with POST /v1/runs, or try “runfeed demo”.' },
  mine: { title: 'My runs', empty: 'No run has been recorded for this key yet.' },
  failures: { title: 'Failures', empty: 'Nothing has failed.' },
};
type Board = keyof typeof BOARDS;

/** The filter that makes a board what it is. The URL cannot override it. */
function fixedFilter(board: Board, me: Me): Record<string, string[]> {
  if (board === 'failures') return { status: ['error'] };
  if (board === 'mine') return { key: [actorOf(me)] };
  return {};
}

/** A run may outlive its retention by a thirtieth. */
const wholeRange = (retentionSeconds = 30 * 86_400): string =>
  `${Math.ceil((retentionSeconds * 1000 * 31) / 30 / DAY_MS)}d`;

function useShortcuts(feed: RunFeed): void {
  useEffect(() => {
    function onKey(event: KeyboardEvent): void {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.target instanceof Element && event.target.closest('input, select, dialog')) return;
      if (event.key === '/') document.querySelector<HTMLElement>('.filters input')?.focus();
      else if (event.key !== 'p') return;
      else if (feed.snapshot().paused) feed.resume();
      else feed.pause();
      event.preventDefault();
    }
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, [feed]);
}

function ListFooter({ feed, snapshot }: { feed: RunFeed; snapshot: FeedSnapshot }): ReactNode {
  const { rows, older, paused, waiting } = snapshot;
  return (
    <footer>
      <button
        className={paused ? 'primary' : undefined}
        aria-keyshortcuts="p"
        onClick={() => (paused ? feed.resume() : feed.pause())}
      >
        {paused ? `Resume · ${formatCount(waiting)} new` : 'Pause'}
      </button>
      <span>
        {formatCount(rows.length)} listed{older === 'full' && '. Narrow the range to go further back.'}
      </span>
      {(older === 'some' || older === 'loading') && (
        <button aria-busy={older === 'loading'} onClick={() => void feed.loadOlder()}>
          {older === 'loading' ? 'Loading…' : 'Load older'}
        </button>
      )}
      <span className="hints">
        <kbd>/</kbd> search <kbd>p</kbd> pause <kbd>↑↓</kbd> choose <kbd>Enter</kbd> open
      </span>
    </footer>
  );
}

export function RunsView({ client: unscoped, me, view }: Session & { view: string }): ReactNode {
  const board = view === 'mine' || view === 'failures' ? view : 'ops';
  const params = useParams();
  const isOperator = me.role === 'operator';
  const workspace = (isOperator && params.get('workspace')) || undefined;
  const client = useMemo(() => unscoped.in(workspace), [unscoped, workspace]);
  const [chosen, fixed, range] = [filtersIn(params), fixedFilter(board, me), rangeIn(params)];
  // The feed is made from values, so that other changes to the URL do not restart it.
  const feed = useMemo(
    () => new RunFeed(client, { ...chosen, ...fixed }, range),
    [client, JSON.stringify([chosen, fixed, range])],
  );
  const snapshot = useSyncExternalStore(feed.listen, feed.snapshot);
  const { state, running, error } = snapshot;
  // A restart, which the stream notices, may have changed the deployment's settings.
  const { value: deployment } = useRead(client.manage.deployment.get, [], {
    revision: state === 'reconnecting',
  });
  useLoaded(feed.streamsNews ? undefined : feed, ['news'], () => feed.readNews(), { refreshMs: NEWS_MS });
  useShortcuts(feed);

  const whole = wholeRange(deployment?.run_retention_seconds);
  const isFiltered = Object.keys(chosen).length > 0;
  const empty =
    'last' in range && lengthMs(range.last) >= lengthMs(whole) ? (
      isFiltered ? (
        'No run matches these filters.'
      ) : (
        BOARDS[board].empty
      )
    ) : (
      <>
        {isFiltered
          ? 'No run in this range matches these filters.'
          : board === 'failures'
            ? 'Nothing failed in this range.'
            : 'No run in this range.'}{' '}
        <Link to={addressOf({ last: whole })}>Look in all that is kept</Link>
      </>
    );
  const address = params.get('run');
  return (
    <div className="board runs">
      <div className="board-head">
        <h1>{BOARDS[board].title}</h1>
        <ConnectionBadge state={state} />
        {running.count > 0 && (
          <Link to={{ status: 'running' }}>
            {formatCount(running.count)}
            {running.hasMore && '+'} running
          </Link>
        )}
        <RangePicker range={range} whole={whole} />
      </div>
      <FilterBar client={client} fixed={Object.keys(fixed)[0]} isOperator={isOperator} />
      <Alert error={error} />
      <Charts counts={feed.counts} failuresOnly={board === 'failures'} />
      <div className="board-body">
        <section className="panel feed">
          <RunTable
            feed={feed}
            snapshot={snapshot}
            empty={state === 'live' && empty}
            showWorkspace={isOperator && !workspace}
            onOpen={(run) => navigate(runAddress(run))}
          />
          <ListFooter feed={feed} snapshot={snapshot} />
        </section>
        <Breakdowns counts={feed.counts} />
      </div>
      {address && (
        <RunDetail
          key={address}
          client={client}
          me={me}
          address={address}
          showWorkspace={isOperator}
          traceUrl={deployment?.trace_url}
        />
      )}
    </div>
  );
}
