// Reads stored envelopes without parsing `data` and `labels`. Their writer chooses their shape, and as objects they can
// take fifty times the memory of their text.
//
// The searches are exact, since a quote inside a JSON string is escaped and `draftOf` fixes the order of the fields:
// `data` is the last field, and `labels`, which holds only strings, comes right before a run's `entry`.
import type { Envelope, RunEnvelope } from './envelope.js';
import { facetsOf, type Facets } from './filters.js';
import type { Run } from './replies.js';

const [DATA, LABELS, ENTRY] = [',"data":', ',"labels":{', ',"entry":{'];
const NO_LABELS = `${LABELS}}`;

/** Returns the envelope without `data` and with empty `labels`, and also the text of the removed labels. */
function cutBulk(envelope: string): [rest: string, labels?: string] {
  const [data, labels] = [envelope.indexOf(DATA), envelope.indexOf(LABELS)];
  if (labels === -1 || (data !== -1 && data < labels)) return [data === -1 ? envelope : `${envelope.slice(0, data)}}`];
  const entry = envelope.lastIndexOf(ENTRY);
  return [envelope.slice(0, labels) + NO_LABELS + envelope.slice(entry), envelope.slice(labels, entry)];
}

/** Parses what is needed to route an event. `data` and the fields after it are absent, and `labels` is empty. */
export function outlineOf<Type extends Envelope = Envelope>(envelope: string): Type {
  return JSON.parse(cutBulk(envelope)[0]) as Type;
}

/** Works like `outlineOf`, and also gives the facets, which include the labels. */
export function outlineAndFacetsOf(envelope: string): [Envelope, Facets] {
  const [rest, labels] = cutBulk(envelope);
  const outline = JSON.parse(rest) as Envelope;
  return [outline, facetsOf(outline, labels?.slice(LABELS.length - 1))];
}

/** Returns the time at which a run that started then has taken so long, or `latest` if that is earlier. */
export function timeAfter(startedAt: string, durationMs: number, latest: number): string {
  return new Date(Math.min(Date.parse(startedAt) + Math.floor(durationMs), latest)).toISOString();
}

/**
 * A run ends when its writer says, or its duration after the start that its writer gave, or else at its final commit, and
 * never after that. A long run's final event always has a `started_at`, so it carries its own `ended_at` if the writer gave
 * a time. `run_facts` in SQL and `runOf` in the client must agree.
 */
function endOf({ entry, timeout_seconds, ts }: RunEnvelope): string | undefined {
  const { status, started_at, duration_ms, ended_at } = entry;
  if (status === 'running') return undefined;
  if (ended_at !== undefined) return timeAfter(ended_at, 0, Date.parse(ts));
  if (timeout_seconds !== undefined || started_at === undefined || duration_ms === undefined) return ts;
  return timeAfter(started_at, duration_ms, Date.parse(ts));
}

/** Flattens a run's latest envelope into the form that run history shows. */
export function runOf(envelope: RunEnvelope): Run {
  const { id: _eventId, run_id, entry, ts, ...fields } = envelope;
  return {
    id: run_id,
    ...fields,
    ...entry,
    started_at: entry.started_at ?? ts,
    ended_at: endOf(envelope),
    updated_at: ts,
  };
}

/** Works like `runOf`, but takes and returns JSON text. */
export function runJsonOf(envelope: string): string {
  const [rest, labels] = cutBulk(envelope);
  const json = JSON.stringify(runOf(JSON.parse(rest) as RunEnvelope));
  return labels === undefined ? json : json.replace(NO_LABELS, () => labels);
}

/** JSON allows these raw, but Python's `splitlines`, and so `httpx` and `requests`, take them for line breaks. */
const LINE_SEPARATORS = /[\u0085\u2028\u2029]/g;

/** Returns the same JSON value, spelled so that every reader sees one line. */
export function onOneLine(json: string): string {
  return json.replace(LINE_SEPARATORS, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
