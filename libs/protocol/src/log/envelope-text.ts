// Reads stored envelopes without parsing `data` and `labels`. Their writer chooses their shape, and as objects they can
// take fifty times the memory of their text.
//
// The searches are exact, since a quote inside a JSON string is escaped and the order of the fields is fixed: `data` is
// the last field, and `labels`, which holds only strings, comes right before a run's `entry`. A measure in
// that entry may be named `data`.
import { actorOf, RUNFEED_ITSELF } from '../principal.js';
import type { Envelope, RunEnvelope } from './envelope.js';
import { facetsOf, type Facets } from './filters.js';
import type { Run } from './replies.js';

const [DATA, LABELS, ENTRY] = [',"data":', ',"labels":{', ',"entry":{'];
const NO_LABELS = `${LABELS}}`;

/** Returns the envelope without `data` and with empty `labels`, and also the text of whichever was removed. */
function cutBulk(envelope: string): [rest: string, labels?: string, data?: string] {
  const [data, labels] = [envelope.indexOf(DATA), envelope.indexOf(LABELS)];
  if (labels === -1 || (data !== -1 && data < labels)) {
    const hasData = data !== -1 && envelope.lastIndexOf(ENTRY, data) === -1;
    return hasData ? [`${envelope.slice(0, data)}}`, undefined, envelope.slice(data, -1)] : [envelope];
  }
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

export interface RunTimes {
  started_at?: string;
  duration_ms?: number;
  ended_at?: string;
}

const LAST_MOMENT = Date.UTC(10_000, 0) - 1;

/**
 * A run ends when its writer says, or its duration after the start that its writer gave. A long run's final event always has
 * a `started_at`, so it carries its own `ended_at` if the writer gave a time.
 */
export function statedEndOf({ started_at, duration_ms, ended_at }: RunTimes, isLongRun: boolean): string | undefined {
  if (ended_at !== undefined || isLongRun || started_at === undefined || duration_ms === undefined) return ended_at;
  return timeAfter(started_at, duration_ms, LAST_MOMENT);
}

/** No run ends after its final commit. `append` and the client's `runOf` apply the same rule. */
function endOf({ entry, timeout_seconds, ts }: RunEnvelope): string | undefined {
  if (entry.status === 'running') return undefined;
  const end = statedEndOf(entry, timeout_seconds !== undefined);
  return end !== undefined && end < ts ? end : ts;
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

/** What an erasure leaves of an event. It keeps its number, so the log skips none and every cursor stays valid. */
export function tombstoneOf({
  seq,
  id,
  ts,
  workspace_id,
}: Pick<Envelope, 'seq' | 'id' | 'ts' | 'workspace_id'>): string {
  return JSON.stringify({
    seq,
    id,
    ts,
    workspace_id,
    actor: actorOf(RUNFEED_ITSELF),
    visible_to: [],
    type: 'event.erased',
  });
}

/** Stands for an erased subject where a field must have a name. No key can have it. */
export const ERASED_NAME = '_system/erased';

/** Takes a subject's name off an event that others still see. Its labels and its data stay as they are. */
export function withoutSubject(envelope: string, subject: string): string {
  const [rest, labels, data = ''] = cutBulk(envelope);
  const event = JSON.parse(rest) as Record<string, unknown> & { visible_to: string[]; entry?: { key_name: string } };
  event.visible_to = event.visible_to.filter((each) => each !== subject);
  for (const field of ['actor', 'started_by', 'subject']) if (event[field] === subject) event[field] = ERASED_NAME;
  if (event.entry?.key_name === subject) event.entry.key_name = ERASED_NAME;
  const json = `${JSON.stringify(event).slice(0, -1)}${data}}`;
  return labels === undefined ? json : json.replace(NO_LABELS, () => labels);
}
