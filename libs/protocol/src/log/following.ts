// A token's filter says which runs it sees. A run's steps and progress carry few of its fields, and a step has a name
// of its own, so a reader that follows runs has them judged by their run. `followedSql` is the same rule in SQL.
import { actorOf, RUNFEED_ITSELF, type Principal } from '../principal.js';
import { outlineAndFacetsOf, outlineOf } from './envelope-text.js';
import type { HiddenEnvelope, RunEnvelope } from './envelope.js';
import { FINAL_RUN_TYPES } from './field-schemas.js';
import { FIELD_LIST } from './field-table.js';
import { conditionsOf, holds, type Condition, type Facets, type Filter } from './filters.js';
import { shows, viewOf, type View } from './view.js';

/** These events are committed only while their run is running. */
export const WHILE_RUNNING_TYPES: readonly string[] = ['run.progress', 'run.cancel_requested', 'run.signal'];

/** The events that belong to the run that they name. */
export const PART_TYPES = [...WHILE_RUNNING_TYPES, 'run.step', 'canonical', 'canonical.complete', 'app'];

const FINAL_TYPES: readonly string[] = FINAL_RUN_TYPES;

/** Every event of a run has these fields from the run. */
export const isInherited = ({ facet }: Condition): boolean => facet === 'run_id' || facet === 'thread_id';

const FIXED_FACETS: string[] = [
  'title',
  'run_id',
  ...FIELD_LIST.flatMap(({ name, given }) => (given === 'start' ? name : [])),
];

/** Whether a run's start and its final event always agree on this condition. */
export const isFixed = ({ facet }: Condition): boolean => FIXED_FACETS.includes(facet);

const isOfType = ({ facet }: Condition): boolean => facet === 'type';

const admitsType = (conditions: readonly Condition[], type: string): boolean =>
  conditions.filter(isOfType).every((condition) => holds(condition, { type, visible_to: [] }));

/** Works like `viewOf`, but the reader also gets the events of the runs that its token's filter shows. */
export function followingViewOf(principal: Principal, ...filters: Filter[]): View {
  const [view, runs] = [viewOf(principal, ...filters), viewOf(principal)];
  const [granted, asked] = [runs.conditions, filters.flatMap(conditionsOf)];
  // A token whose types leave out every run is one for single events, and its filter describes those.
  if (!['run.started', ...FINAL_TYPES].some((type) => admitsType(granted, type))) return view;

  const onEvents = granted.filter((condition) => isOfType(condition) || isInherited(condition));
  const parts = onEvents.length < granted.length ? { ...view, conditions: [...onEvents, ...asked] } : undefined;
  // A request's filter on the outcome would tell what a hidden final event holds, so it gets no notice.
  const wantsNotices = admitsType(asked, 'run.hidden') && asked.every((each) => isOfType(each) || isFixed(each));
  const endings =
    wantsNotices && !granted.every(isFixed) ? { ...view, conditions: view.conditions.filter(isFixed) } : undefined;
  return parts || endings ? { ...view, follows: { runs, parts, endings } } : view;
}

/** The view for a request's filters, which follows runs if the request asks for that. */
export function requestedViewOf(
  principal: Principal,
  query: Filter & { follow_runs?: boolean },
  ...more: Filter[]
): View {
  return (query.follow_runs ? followingViewOf : viewOf)(principal, query, ...more);
}

/** The view that shows the events of a run, once the reader is known to see that run. */
export const partsViewOf = (view: View): View => view.follows?.parts ?? view;

/**
 * With `run`, the event is shown if the reader sees its run. With `start`, it is a final event that the reader may not
 * see, and `run.hidden` takes its place if the reader could see the run's start.
 */
export type RunQuestion = 'run' | 'start';

/** Says whether a view shows an event, or else what must be asked about the event's run. */
export function verdictOf(view: View, event: Facets): boolean | RunQuestion {
  const { follows } = view;
  if (follows?.parts && event.run_id !== undefined && PART_TYPES.includes(event.type)) {
    // An app event has an audience and a name of its own, so a filter may well describe it and not its run.
    return (event.type === 'app' && shows(view, event)) || (shows(follows.parts, event) && 'run');
  }
  if (shows(view, event)) return true;
  if (!follows?.endings || !FINAL_TYPES.includes(event.type)) return false;
  return shows(follows.endings, event) && !shows(follows.runs, event) && 'start';
}

/** Turns a final event into the notice that the reader no longer sees its run. It tells nothing of the outcome. */
export function hiddenNoticeOf(final: string): string {
  const { seq, id, ts, workspace_id, visible_to, run_id, thread_id, position } = outlineOf<RunEnvelope>(final);
  const head = { seq, id, ts, workspace_id, actor: actorOf(RUNFEED_ITSELF), visible_to, run_id, thread_id };
  return JSON.stringify({ ...head, type: 'run.hidden', position } satisfies HiddenEnvelope);
}

/** Gives an envelope that PostgreSQL has selected for a view, as its reader may have it. */
export function envelopeAsShown(view: View, envelope: string): string {
  if (!view.follows?.endings) return envelope;
  return verdictOf(view, outlineAndFacetsOf(envelope)[1]) === 'start' ? hiddenNoticeOf(envelope) : envelope;
}
