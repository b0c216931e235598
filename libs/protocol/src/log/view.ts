import { actorOf, EVERYONE, hasScope, subjectsOf, type Principal } from '../principal.js';
import { outlineAndFacetsOf } from './envelope-text.js';
import { AUDIT_TYPES, CONTROL_TYPES, type RunHead } from './envelope.js';
import { conditionsOf, holds, type Condition, type Facets, type Filter } from './filters.js';

/**
 * The part of a log that one reader may see. Every read path decides visibility from a view alone, using `shows` or its
 * SQL equivalent, `viewSql`.
 */
export interface View {
  /** It sees what any of these may see. `null` sees the whole workspace. */
  readonly subjects: readonly string[] | null;
  readonly conditions: readonly Condition[];
  /** Audit events come only through a `type` filter. Few of them name a subject, so most reach only admins. */
  readonly hidesAudit: boolean;
  /** If this is set, some events are judged by their runs, and `verdictOf` takes the place of `shows`. */
  readonly follows?: Following;
}

/** What a token's filter means for the events of runs. `followingViewOf` makes it. */
export interface Following {
  /** The runs that the token sees. */
  readonly runs: View;
  /** What an event of such a run must pass. It is absent if a run's events carry all that the filter asks for. */
  readonly parts?: View;
  /** What a final event must pass to become `run.hidden`. It is absent if none can. */
  readonly endings?: View;
}

/** Shows every event. It is for internal readers that apply a client's view afterwards. */
export const WHOLE_LOG: View = { subjects: null, conditions: [], hidesAudit: false };

const NO_CONDITIONS: readonly Condition[] = [];
const auditTypes: ReadonlySet<string> = new Set(AUDIT_TYPES);

export function viewOf(principal: Principal, ...filters: Filter[]): View {
  const conditions = [principal.grant?.filter ?? {}, ...filters].flatMap(conditionsOf);
  return {
    subjects: subjectsOf(principal),
    conditions: conditions.length > 0 ? conditions : NO_CONDITIONS,
    hidesAudit: !conditions.some(({ facet }) => facet === 'type'),
  };
}

/** Shows a key the cancels and signals of the runs that it started, and nothing else. It needs no right to read. */
export function controlViewOf(principal: Principal, filter: Filter): View {
  const view = viewOf(principal, filter, { type: [...CONTROL_TYPES] });
  const own: Condition = { facet: 'started_by', values: [actorOf(principal)], prefixes: [], orAbsent: false };
  return { ...view, conditions: [...view.conditions, own] };
}

/**
 * Every event that a view shows is visible to everyone or to one of these subjects, so an index by subject can find it.
 * `null` means that the view sets no such bound.
 */
export function audiencesOf({
  subjects,
  conditions = [],
}: Pick<View, 'subjects'> & Partial<View>): readonly string[] | null {
  if (subjects) return subjects;
  for (const each of conditions)
    if (each.facet === 'visible_to' && !each.orFacet && !each.values.includes(EVERYONE))
      return [...new Set(each.values)];
  return null;
}

function reaches(audience: readonly string[], subjects: readonly string[]): boolean {
  for (const viewer of audience) if (viewer === EVERYONE || subjects.includes(viewer)) return true;
  return false;
}

export function shows({ subjects, conditions, hidesAudit }: View, event: Facets): boolean {
  if (subjects !== null && !reaches(event.visible_to, subjects)) return false;
  if (hidesAudit && auditTypes.has(event.type)) return false;
  for (const condition of conditions) if (!holds(condition, event)) return false;
  return true;
}

export function showsEnvelope(view: View, envelope: string): boolean {
  return shows(view, outlineAndFacetsOf(envelope)[1]);
}

export const starterOf = (run: RunHead): string => run.started_by ?? run.actor;

/**
 * A write that names a run tells of that run, by its reply or its refusal. So for a key that may not read, only the runs
 * that it started itself exist.
 */
export function mayName(principal: Principal, run: RunHead): boolean {
  return hasScope(principal, 'read') || starterOf(run) === actorOf(principal);
}
