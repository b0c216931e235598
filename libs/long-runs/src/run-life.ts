import { hash } from 'node:crypto';
import { actorOf, draftOf, draftOfRun, finalTypeOf, hasRole, partsViewOf, Problem, shows } from '#protocol';
import { invalid, LIMITS, timeAfter, traceOf, type EnvelopeFields } from '#protocol';
import type { Draft, Facets, FinishInput, Principal, RunEnvelope, StepInput, View, Writer } from '#protocol';

export type RunWrite = 'step' | 'native' | 'delta' | 'progress' | 'finish';

/** What each write does to a run. A run that is over never changes its outcome, but its record can still be completed. */
const RUN_LIFE: Record<'running' | 'over', Record<RunWrite, 'renews' | 'ends' | 'reseals' | 'refused'>> = {
  running: { step: 'renews', native: 'renews', delta: 'renews', progress: 'renews', finish: 'ends' },
  over: { step: 'reseals', native: 'reseals', delta: 'refused', progress: 'refused', finish: 'refused' },
};

export function takesWrite({ entry }: RunEnvelope, write: RunWrite): boolean {
  return RUN_LIFE[entry.status === 'running' ? 'running' : 'over'][write] !== 'refused';
}

export function runIsOver(run?: RunEnvelope): Problem {
  const outcome = run ? ` as ${run.entry.code === 'abandoned' ? 'abandoned' : run.entry.status}` : '';
  return new Problem('invalid_state', `This run has already ended${outcome}. Start a new run.`);
}

/** Seeing a run is not enough to write to it. */
export function checkRunWriter(principal: Principal, run: RunEnvelope): void {
  if (hasRole(principal, 'admin') || run.entry.key_name === principal.name) return;
  throw new Problem('forbidden', "Only an admin, or the run's own key, may write to it.");
}

type RunIdentity = Pick<RunEnvelope, 'workspace_id' | 'visible_to' | 'run_id' | 'thread_id'>;

/** The fields that every later event of a run takes from it. */
export function withinRun(principal: Principal, run: RunIdentity, traceparent?: string) {
  const { workspace_id, visible_to, run_id, thread_id } = run;
  return { workspace_id, actor: actorOf(principal), visible_to, traceparent, run_id, thread_id };
}

/**
 * Deltas and native frames are not events. Whoever may see the canonical events that they become may see them too. The
 * caller must have checked that the view shows the run.
 */
export function showsContent(view: View, run: Pick<Facets, 'visible_to' | 'run_id' | 'thread_id'>): boolean {
  const { visible_to, run_id, thread_id } = run;
  return shows(partsViewOf(view), { type: 'canonical', visible_to, run_id, thread_id });
}

/** The digest covers the step from its type on, so a step that is written again unchanged calls for no new seal. */
export function stepDraft(writer: Writer, run: RunIdentity, step: StepInput): Draft {
  const { index, name, status, data } = step;
  const draft = draftOf({
    ...withinRun(writer.principal, run, traceOf(writer, step)),
    type: 'run.step',
    index,
    name,
    status,
    data,
  });
  const content = draft.body.slice(draft.body.indexOf(',"type":"run.step",'));
  return Object.assign(draft, { stepIndex: index, digest: hash('sha256', content) });
}

/** By the digest, PostgreSQL tells whether the event has the run's latest progress. */
export function progressDraft(fields: EnvelopeFields): Draft {
  const draft = draftOf(fields);
  return Object.assign(draft, { digest: hash('sha256', draft.body) });
}

function mergeMeasures(ofStart: FinishInput['measures'], ofFinish: FinishInput['measures']): FinishInput['measures'] {
  if (!ofFinish) return ofStart;
  const all = { ...ofStart, ...ofFinish };
  if (Object.keys(all).length <= LIMITS.measuresPerRun) return all;
  throw invalid({
    field: 'measures',
    detail: `With those of its start, the run would have more than ${LIMITS.measuresPerRun}.`,
  });
}

/** `now` is PostgreSQL's time, because the run's start was taken from that clock. */
export function finishDraft(writer: Writer, run: RunEnvelope, finish: FinishInput, now: Date): Draft {
  const { entry } = run;
  const started_at = entry.started_at ?? run.ts;
  const end = finish.ended_at ? Date.parse(finish.ended_at) : now.getTime();
  const duration_ms = finish.duration_ms ?? Math.max(0, end - Date.parse(started_at));
  const ended_at = finish.ended_at
    ? timeAfter(finish.ended_at, 0, now.getTime())
    : entry.started_at && timeAfter(started_at, duration_ms, now.getTime());
  const fields = {
    ...run,
    ...finish,
    ...withinRun(writer.principal, run, traceOf(writer, finish)),
    type: finalTypeOf(run),
    started_by: run.actor === actorOf(writer.principal) ? undefined : run.actor,
    labels: finish.labels ? { ...run.labels, ...finish.labels } : run.labels,
    measures: mergeMeasures(entry.measures, finish.measures),
    rows: finish.rows ?? entry.rows,
    duration_ms,
    started_at,
    ended_at,
    key_name: entry.key_name,
  };
  return draftOfRun(fields, { isNew: false });
}
