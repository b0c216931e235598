import { createContext, memo, use, useState, type ReactNode } from 'react';
import type { Runfeed, ThreadRun } from '#client';
import type { AppEnvelope, SignalEnvelope, StepEnvelope } from '#protocol';
import { Attempt, Progress, RunStatus } from '../run-control/progress.js';
import { runAddress } from '../runs/run-rows.js';
import { mayBeRounded, readExactData } from '../shared/exact-json.js';
import { formatTime, titleOf } from '../shared/format.js';
import { useLoaded } from '../shared/reads.js';
import { RunDuration } from '../shared/status.js';
import { Link } from '../shell/navigation.js';
import { CanonicalRecord } from './canonical-record.js';
import { AgentText } from './text/agent-text.js';

type LineEvent = StepEnvelope | AppEnvelope | SignalEnvelope;

export const TimelineClient = createContext<Runfeed | undefined>(undefined);

function Data({ event }: { event: LineEvent }): ReactNode {
  const client = use(TimelineClient);
  const isRounded = mayBeRounded(event.data);
  const { value: exact } = useLoaded(
    isRounded ? client : undefined,
    ['data', event.id],
    (own) => readExactData(own, event),
    { isFixed: true },
  );
  return (
    <>
      <pre className="code">{exact ?? JSON.stringify(event.data, null, 2)}</pre>
      {isRounded && !exact && <p className="note">Large numbers may be rounded here.</p>}
    </>
  );
}

/** Shows a step, an event or a signal on one line, which opens to show its `data`. The data is not drawn until then. */
export const Line = memo(function Line({ event }: { event: LineEvent }): ReactNode {
  const [open, setOpen] = useState(false);
  const [tone, label] =
    'status' in event ? [event.status, event.status] : ['app-event', event.type === 'app' ? 'event' : 'signal'];
  const summary = (
    <>
      <span className={`status ${tone}`}>{label}</span>
      <bdi className="line-name">{event.name}</bdi>
      {event.type === 'run.signal' && (
        <small>
          from <bdi>{event.subject ?? event.actor}</bdi>
        </small>
      )}
      <time dateTime={event.ts}>{formatTime(event.ts)}</time>
    </>
  );
  if (event.data === undefined) return <div className="line">{summary}</div>;
  return (
    <details onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary className="line">{summary}</summary>
      {open && <Data event={event} />}
    </details>
  );
});

function Lines({ label, events }: { label: string; events: readonly LineEvent[] }): ReactNode {
  if (events.length === 0) return null;
  return (
    <ol className="lines" aria-label={label}>
      {events.map((event) => (
        <li key={'index' in event ? event.index : event.id}>
          <Line event={event} />
        </li>
      ))}
    </ol>
  );
}

function StreamedText({ run }: { run: ThreadRun }): ReactNode {
  const channels = Object.entries(run.text);
  // A record with a whole message repeats this text and is authoritative, so the text is folded away, as it was written.
  const messages = run.canonical?.items.filter((item) => item.kind === 'message') ?? [];
  const isFolded = messages.length > 0 && !messages.some(({ data }) => 'partial' in data);
  const shown = (
    <>
      {channels.map(([channel, text]) => (
        <section key={channel} className="channel" aria-label={`Channel ${channel}`}>
          <h3>
            <bdi>{channel}</bdi>
          </h3>
          <AgentText text={text} verbatim={isFolded} />
        </section>
      ))}
      {run.partial && <p className="note">Some of the streamed text is lost, or no longer kept.</p>}
    </>
  );
  if (!isFolded) return shown;
  return (
    channels.length > 0 && (
      <details className="fold">
        <summary>Text as it was streamed</summary>
        {shown}
      </details>
    )
  );
}

type Props = { run: ThreadRun; events: (AppEnvelope | SignalEnvelope)[] };

/** One run's growing text must not redraw the others. */
const unchanged = (before: Props, { run, events }: Props): boolean =>
  before.run === run &&
  before.events.length === events.length &&
  before.events.every((event, at) => event === events[at]);

export const RunCard = memo(function RunCard({ run, events }: Props): ReactNode {
  return (
    <article className="panel run-card" aria-label={titleOf(run)}>
      <div className="run-card-head">
        <h2 className="title">
          <bdi>{titleOf(run)}</bdi>
        </h2>
        <RunStatus run={run} />
        <Attempt run={run} />
        <small>
          <time dateTime={run.started_at}>{formatTime(run.started_at)}</time> · <RunDuration run={run} /> ·{' '}
          <Link to={{ ...runAddress(run), view: 'ops', id: '', in: '' }}>Details</Link>
        </small>
      </div>
      <Progress run={run} />
      <Lines label="Steps" events={run.steps} />
      <Lines label="Events" events={events} />
      <StreamedText run={run} />
      {run.cancel_requested_at && (
        <p className="note">
          Asked to stop at {formatTime(run.cancel_requested_at)}
          {run.cancel_reason ? (
            <>
              : <bdi>{run.cancel_reason}</bdi>
            </>
          ) : (
            '.'
          )}
        </p>
      )}
      {run.canonical && <CanonicalRecord record={run.canonical} />}
      {run.truncated && <p className="note">This run is too large to show whole. The API has all of it, in pages.</p>}
      {(run.error ?? run.code) !== undefined && (
        <p className="alert prose">{[run.code, run.error].filter(Boolean).join(': ')}</p>
      )}
    </article>
  );
}, unchanged);
