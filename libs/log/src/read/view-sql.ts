import { AUDIT_TYPES, EVERYONE, FIELDS, FINAL_RUN_TYPES, isInherited, PART_TYPES } from '#protocol';
import type { Condition, Field, Following, Principal, TextFacet, View } from '#protocol';

/** Collects a statement's values, so that none is ever spliced into its text. */
export class Parameters {
  readonly values: unknown[] = [];

  bind(value: unknown, type: string): string {
    return `$${this.values.push(value)}::${type}`;
  }
}

const fieldOf = (facet: TextFacet): Field => FIELDS[facet];

/** The SQL equivalent of `facetValue`. Only a run has a status. */
export function facetSql(facet: TextFacet): string {
  const { kind, sql = facet } = fieldOf(facet);
  return kind === 'flag' ? `case when status is not null then (${sql} is true)::text end` : sql;
}

export const sqlTypeOf = (facet: TextFacet): string =>
  ['uuid', 'trace'].includes(fieldOf(facet).kind) ? 'uuid' : 'text';

function valuesSql(facet: TextFacet, values: string[], parameters: Parameters): string {
  const [column, type, { kind }] = [facetSql(facet), sqlTypeOf(facet), fieldOf(facet)];
  if (kind === 'subjects') return `${column} && ${parameters.bind(values, 'text[]')}`;
  if (kind === 'search')
    return values.map((part) => `strpos(${column}, ${parameters.bind(part, 'text')}) > 0`).join(' or ');
  // Only a plain equality lets the planner keep an index's order.
  if (values.length === 1) return `${column} = ${parameters.bind(values[0], type)}`;
  return `${column} = any (${parameters.bind(values, `${type}[]`)})`;
}

function conditionSql(condition: Condition, parameters: Parameters): string {
  if (condition.facet === 'duration_ms') return `duration_ms >= ${parameters.bind(condition.atLeast, 'float8')}`;
  if (condition.facet === 'label') {
    // The column holds JSON that PostgreSQL cannot always parse, so this searches its text as `hasLabel` does.
    const has = (value: string): string =>
      `strpos(',' || substr(labels, 2), ${parameters.bind(`,${condition.keyText}${value}`, 'text')}) > 0`;
    return `(${condition.valueTexts.map(has).join(' or ')})`;
  }
  const { values, prefixes, orAbsent, orFacet } = condition;
  const facet = facetSql(condition.facet);
  const alternatives = [
    values.length > 0 && valuesSql(condition.facet, values, parameters),
    orFacet && valuesSql(orFacet, values, parameters),
    prefixes.length > 0 && `${facet} ^@ any (${parameters.bind(prefixes, 'text[]')})`,
    orAbsent && `${facet} is null`,
  ];
  return `(${alternatives.filter(Boolean).join(' or ') || 'false'})`;
}

/** The SQL equivalent of `shows`, for any table that has the columns which the view names. */
export function viewSql(view: View, parameters: Parameters): string {
  if (view.follows) return followedSql({ ...view, follows: undefined }, view.follows, parameters);
  const terms = view.conditions.map((condition) => conditionSql(condition, parameters));
  if (view.hidesAudit) terms.push(`type <> all (${parameters.bind(AUDIT_TYPES, 'text[]')})`);
  if (view.subjects) terms.push(`visible_to && ${parameters.bind([...view.subjects, EVERYONE], 'text[]')}`);
  return terms.join(' and ') || 'true';
}

/**
 * The SQL equivalent of `verdictOf`, for the table `events` under that name. It costs one look-up of a run for each event
 * that passes all else. It selects the final events that become `run.hidden`, so its rows must pass `envelopeAsShown`.
 */
function followedSql(view: View, { runs, parts, endings }: Following, parameters: Parameters): string {
  const sql = (each: View): string => `(${viewSql(each, parameters)})`;
  const isAmong = (types: readonly string[]): string => `type = any (${parameters.bind(types, 'text[]')})`;
  const [own, seen] = [sql(view), sql(runs)];
  const start = `select * from runfeed.events start where run_id = events.run_id and type = 'run.started' limit 1`;
  const cases = [
    parts &&
      `when run_id is not null and ${isAmong(PART_TYPES)} then (type = 'app' and ${own})
         or (${sql(parts)} and exists (select from runfeed.find_run(events.run_id) run where ${seen}))`,
    `when ${own} then true`,
    endings &&
      `when ${isAmong(FINAL_RUN_TYPES)} and ${sql(endings)} and ${seen} is not true
         then exists (select from (${start}) start where ${seen})`,
  ];
  // These hold in every case, and only outside it can they choose an index.
  const indexed = sql({ ...view, conditions: view.conditions.filter(isInherited) });
  return `${indexed} and case ${cases.filter(Boolean).join(' ')} else false end`;
}

const TABLES = {
  events: { viewers: 'event_viewers', order: ['seq'], sameRow: 'workspace_id = v.workspace_id and seq = v.seq' },
  runs: { viewers: 'run_viewers', order: ['started_at', 'run_id'], sameRow: 'run_id = v.run_id' },
};

export interface Selection {
  table: keyof typeof TABLES;
  /** A condition on `workspace_id` and the table's order. */
  window: string;
  direction: 'asc' | 'desc';
  limit: string;
  /** What to select of each row. */
  value: string;
}

/**
 * Selects the sort columns and `value` from the rows that a view shows. For subjects it merges index ranges: each
 * one's own rows, rows for the whole workspace, and rows shared with each. So it never scans other subjects' rows.
 */
export function selectShown(
  { table, window, direction, limit, value }: Selection,
  view: View,
  parameters: Parameters,
): string {
  const { viewers, order, sameRow } = TABLES[table];
  const shown = viewSql(view, parameters);
  const { subjects } = view;
  // The planner cannot tell how many rows a group has. Told the limit, it may guess fewer, and then reads and sorts them all.
  const rows = subjects && subjects.length > 1 ? `(select ${limit})` : limit;
  const inOrder = `${order.map((column) => `${column} ${direction}`).join()} limit ${rows}`;
  const select = `select ${order.join()}, ${value} as value from runfeed.${table} where ${window} and ${shown}`;
  if (!subjects) return `${select} order by ${inOrder}`;

  // With an equality, the planner would drop `audience` from the sort order and might scan the whole log.
  const ofAudience = (audience: string): string =>
    `${select} and audience between ${audience} and ${audience} order by audience ${direction}, ${inOrder}`;
  const sharedWith = (subject: string): string => `select ${order.join()}, value from runfeed.${viewers} v,
      lateral (select ${value} as value from runfeed.${table} where ${sameRow} and ${shown} offset 0) shown
    where subject = ${subject} and ${window} order by ${inOrder}`;
  const merged = (own: string, shared: string): string =>
    `(${own}) union all (${ofAudience(`'${EVERYONE}'`)}) union all (${shared}) order by ${inOrder}`;
  if (subjects.length === 1) {
    const subject = parameters.bind(subjects[0], 'text');
    return merged(ofAudience(subject), sharedWith(subject));
  }
  // A row may be shared with several of the subjects, and is taken once.
  const each = `unnest(${parameters.bind(subjects, 'text[]')}) reader (one)`;
  const forEach = (ofOne: string): string =>
    `select distinct on (${order.join()}) found.* from ${each}, lateral (${ofOne}) found order by ${inOrder}`;
  return merged(forEach(ofAudience('one')), forEach(sharedWith('one')));
}

/** Selects `epoch` and the `Bounds`, or no row for an unknown workspace. `null` means all workspaces. */
export function boundsSql(workspaceId: string | null, parameters: Parameters): string {
  if (workspaceId === null) {
    return `select (select runfeed.current_epoch()) as epoch, (select position from runfeed.ledger_floor) as floor,
      (select gaps from runfeed.ledger_floor), (select position from runfeed.ledger_head) as head`;
  }
  return `select (select runfeed.current_epoch()) as epoch, w.floor_seq as floor, w.gaps, h.head_seq as head
    from runfeed.workspaces w join runfeed.heads h on h.workspace_id = w.id
    where w.id = ${parameters.bind(workspaceId, 'text')}`;
}

/**
 * Selects `envelope`, or null for each row that would start beyond `maxBytes`. The first row always fits.
 * `octet_length` is cheap because it does not fetch a large value.
 */
export function envelopeWithin(maxBytes: string, orderBy: string): string {
  return `case when sum(octet_length(envelope)) over (order by ${orderBy}) - octet_length(envelope) < ${maxBytes}
    then envelope end as envelope`;
}

/** Matches `workspace_id` to the column `scope`, or to anything if that is null. A range lets it use an index. */
export function inScope(scope: string): string {
  return `workspace_id between coalesce(${scope}, '') and coalesce(${scope}, '~')`;
}

/** Tests whether a key is revoked, for a read that must know this as of its own snapshot. */
export function revokedSql({ workspaceId, name }: Principal, parameters: Parameters): string {
  return `runfeed.is_revoked(${parameters.bind(workspaceId, 'text')}, ${parameters.bind(name, 'text')})`;
}

/**
 * The workspaces that have rows in `table`, as the column `workspace`. It steps through an index from one workspace to the
 * next, so a long backlog costs no more than a short one.
 */
export function workspacesIn(table: string, where = 'true'): string {
  const first = `select min(workspace_id) from runfeed.${table} where ${where}`;
  return `with recursive found (workspace) as (
      ${first} union all select (${first} and workspace_id > workspace) from found where workspace is not null
    ) select workspace from found where workspace is not null`;
}
