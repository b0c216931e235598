import { TRACEPARENT } from '../fields.js';
import { stringifyWithData } from '../json-body.js';
import { actorOf, hasRole, type Principal } from '../principal.js';
import { invalid, Problem } from '../problem.js';
import { statedEndOf, type RunTimes } from './envelope-text.js';
import type { AuditType } from './envelope.js';
import type { FacetSource } from './filters.js';
import { newId } from './ids.js';
import { bodyOfRun, valuesOfEvent, valuesOfRun, type RunValues } from './run-columns.js';
import type { EventInput, RunInput } from './writes.js';

/** An event before it is committed. It has every field of its envelope except `seq` and `ts`. */
export interface Draft {
  id: string;
  workspace_id: string;
  run_id?: string;
  /** The envelope's JSON after `ts`. It is serialized here, once, and from then on travels as text. */
  body: string;
  /** The value of each of `COLUMNS`. PostgreSQL never reads `body`, so these and the next fields are all that it knows. */
  values: unknown[];
  /** Its columns as `append` sends them, if they have been written ahead. */
  row?: string;
  /** Whether `append` makes a row in `runs` of it. */
  isNewRun?: boolean;
  /** When a finished run ended, if its writer has said so. */
  statedEnd?: string;
  /** For the triggers of long runs: a step's index, and the SHA-256 of a step or a progress, in hex. */
  stepIndex?: number;
  digest?: string;
}

export type EnvelopeFields = FacetSource & { workspace_id: string; actor: string; data?: unknown };

/** Drafts any event but a run's start or end. */
export function draftOf<Fields extends EnvelopeFields>(fields: Fields): Draft {
  const { workspace_id, run_id } = fields;
  return { id: newId(), workspace_id, run_id, body: stringifyWithData(fields).slice(1), values: valuesOfEvent(fields) };
}

type RunFields = RunValues & RunTimes & { workspace_id: string; run_id: string; timeout_seconds?: number };

/** Drafts the event that starts, ends or records a run. Only a new run gets a row from `append`. */
export function draftOfRun(run: RunFields, { isNew }: { isNew: boolean }): Draft {
  const { workspace_id, run_id, timeout_seconds } = run;
  const [values, statedEnd] = [valuesOfRun(run), statedEndOf(run, timeout_seconds !== undefined)];
  return { id: newId(), workspace_id, run_id, body: bodyOfRun(values), values, isNewRun: isNew, statedEnd };
}

export function withPosition(envelope: string, position: number): string {
  return `${envelope.slice(0, -1)},"position":${position}}`;
}

/** Returns the position that `withPosition` added, if any. No other envelope ends in a field of that name. */
export function positionOf(envelope: string): number | undefined {
  const field = ',"position":';
  const start = envelope.lastIndexOf(field);
  return start === -1 ? undefined : Number(envelope.slice(start + field.length, -1)) || undefined;
}

export function auditDraft(
  type: AuditType,
  by: Principal,
  workspaceId: string,
  about: { name?: string; data?: object; visible_to?: string[] } = {},
): Draft {
  return draftOf({ workspace_id: workspaceId, actor: actorOf(by), visible_to: [], type, ...about });
}

export interface Writer {
  principal: Principal;
  workspaceId: string;
  /** The W3C trace context of the write. */
  traceparent?: string;
}

/** An item's own trace context beats that of its request. An empty one means that it has none. */
export function traceOf(
  writer: Pick<Writer, 'traceparent'>,
  item: { traceparent?: string | null },
): string | undefined {
  return typeof item.traceparent === 'string' ? TRACEPARENT.exec(item.traceparent)?.[0] : writer.traceparent;
}

/** The fields that an event or a child inherits from the run that it names. */
export interface RunAudience {
  visible_to: string[];
  thread_id?: string;
}

function ownAudience({ role, name }: Principal): string[] {
  return role === 'operator' ? [] : [name];
}

/** Anyone may pass the default value explicitly, but only an admin may choose another. */
function choose<T>(principal: Principal, field: string, chosen: T | null | undefined, fallback: T): T {
  if (chosen === undefined || chosen === null) return fallback;
  if (hasRole(principal, 'admin') || JSON.stringify(chosen) === JSON.stringify(fallback)) return chosen;
  const detail = `Only an admin may choose ${field}. Leave it out, or write with an admin key.`;
  throw new Problem('forbidden', detail, { errors: [{ field, detail }] });
}

const DEFAULT_TIMEOUT_SECONDS = 600;

export function finalTypeOf(run: Pick<RunInput, 'query' | 'connection_name'>): 'query.run' | 'run.finished' {
  return run.query || run.connection_name ? 'query.run' : 'run.finished';
}

function threadWithin(principal: Principal, chosen: string | null | undefined, run?: RunAudience): string | undefined {
  return run?.thread_id ? choose(principal, 'thread_id', chosen, run.thread_id) : (chosen ?? undefined);
}

const iso = (ms: number): string => new Date(ms).toISOString();

/** With an `ended_at`, the start and the duration follow from each other. An end in the future is taken as now. */
function timesOf(run: RunInput): RunTimes {
  const [started_at, duration_ms] = [run.started_at ?? undefined, run.duration_ms ?? undefined];
  if (run.status === 'running') {
    if (run.ended_at)
      throw invalid({ field: 'ended_at', detail: 'A running run has not ended. Give it with the finish.' });
    return { started_at: started_at ?? run.sent_at ?? undefined, duration_ms };
  }
  if (!run.ended_at) return { started_at, duration_ms };
  const given = Date.parse(run.ended_at);
  const end = Math.min(given, Date.now());
  return {
    started_at: started_at ?? iso(Math.max(end - Math.floor(duration_ms ?? 0), 0)),
    duration_ms: duration_ms ?? (started_at === undefined ? undefined : Math.max(0, given - Date.parse(started_at))),
    ended_at: iso(end),
  };
}

/** A run that names a parent needs that run as `parent`. */
export function runDraft(writer: Writer, run: RunInput, runId = newId(), parent?: RunAudience): Draft {
  const { principal, workspaceId } = writer;
  const actor = actorOf(principal);
  const running = run.status === 'running';
  const keyName = choose(principal, 'key_name', run.key_name, actor);
  const audience = parent?.visible_to ?? (run.key_name ? [keyName] : ownAudience(principal));
  const { started_at, duration_ms, ended_at } = timesOf(run);
  // In Node 20, a spread that is followed by new properties takes several times as long as the whole draft does.
  const fields = Object.assign({}, run, {
    workspace_id: workspaceId,
    actor,
    visible_to: choose(principal, 'visible_to', run.visible_to, audience),
    traceparent: traceOf(writer, run),
    run_id: runId,
    thread_id: threadWithin(principal, run.thread_id, parent),
    type: running ? 'run.started' : finalTypeOf(run),
    source: run.source ?? 'rest',
    timeout_seconds: running ? (run.timeout_seconds ?? DEFAULT_TIMEOUT_SECONDS) : undefined,
    duration_ms,
    started_at,
    ended_at,
    key_name: keyName,
  });
  return draftOfRun(fields, { isNew: true });
}

export function eventDraft(writer: Writer, event: EventInput, run?: RunAudience): Draft {
  const { principal, workspaceId } = writer;
  const common = {
    workspace_id: workspaceId,
    actor: actorOf(principal),
    visible_to: choose(principal, 'visible_to', event.visible_to, run?.visible_to ?? ownAudience(principal)),
    traceparent: traceOf(writer, event),
  };
  if (event.type === 'change') {
    return draftOf({ ...common, type: 'change', resource: event.resource, resource_id: event.resource_id });
  }
  return draftOf({
    ...common,
    run_id: event.run_id ?? undefined,
    thread_id: threadWithin(principal, event.thread_id, run),
    type: 'app',
    name: event.name,
    data: event.data,
  });
}
