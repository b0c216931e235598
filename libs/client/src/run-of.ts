import type { CancelEnvelope, Envelope, ProgressEnvelope, Run, RunEnvelope } from './protocol.js';

/** The events that start, end or record a run. */
export const RUN_TYPES = ['run.started', 'query.run', 'run.finished'];

export const isRunEvent = (event: Envelope): event is RunEnvelope => RUN_TYPES.includes(event.type);

function endOf({ entry, timeout_seconds, ts }: RunEnvelope): { ended_at?: string } {
  const { status, started_at, duration_ms, ended_at } = entry;
  if (status === 'running') return {};
  let end = Infinity;
  if (ended_at) end = Date.parse(ended_at);
  else if (timeout_seconds === undefined && started_at && duration_ms !== undefined)
    end = Date.parse(started_at) + Math.floor(duration_ms);
  return { ended_at: end < Date.parse(ts) ? new Date(end).toISOString() : ts };
}

/** Gives the fields of a run that this event changes. A final event has the last word, so it changes no finished run. */
export function changeOf(run: Run, event: ProgressEnvelope | CancelEnvelope): Partial<Run> | undefined {
  if (run.status !== 'running') return undefined;
  if (event.type === 'run.cancel_requested') {
    return { cancel_requested_at: event.ts, ...(event.reason !== undefined && { cancel_reason: event.reason }) };
  }
  const { done, total, message } = event;
  return { progress: { done, ...(total !== undefined && { total }), ...(message !== undefined && { message }) } };
}

/** Gives the run as history has it after this event. */
export function runOf(envelope: RunEnvelope): Run {
  const { id: _eventId, run_id: id, position: _position, entry, ts, ...rest } = envelope;
  return { id, ...rest, ...entry, started_at: entry.started_at ?? ts, ...endOf(envelope), updated_at: ts };
}
