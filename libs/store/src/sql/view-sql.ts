import { AUDIT_TYPES, EVERYONE, type Condition, type View } from '#protocol';

/** Collects a statement's values, so that none is ever spliced into its text. */
export class Parameters {
  readonly values: unknown[] = [];

  bind(value: unknown, type: string): string {
    return `$${this.values.push(value)}::${type}`;
  }
}

function conditionSql({ facet, values, prefixes, orAbsent }: Condition, parameters: Parameters): string {
  const type = facet === 'run_id' ? 'uuid' : 'text';
  const alternatives = [
    // Only a plain equality lets the planner keep an index's order.
    values.length === 1 && `${facet} = ${parameters.bind(values[0], type)}`,
    values.length > 1 && `${facet} = any (${parameters.bind(values, `${type}[]`)})`,
    prefixes.length > 0 && `${facet} ^@ any (${parameters.bind(prefixes, 'text[]')})`,
    orAbsent && `${facet} is null`,
  ];
  return `(${alternatives.filter(Boolean).join(' or ') || 'false'})`;
}

/** The twin of `shows`, for any table with the facet columns. */
export function viewSql(view: View, parameters: Parameters): string {
  const terms = view.conditions.map((condition) => conditionSql(condition, parameters));
  if (view.hidesAudit) terms.push(`type <> all (${parameters.bind(AUDIT_TYPES, 'text[]')})`);
  if (view.subject !== null) terms.push(`visible_to && ${parameters.bind([view.subject, EVERYONE], 'text[]')}`);
  return terms.join(' and ') || 'true';
}

export interface OrderedSelect {
  /** `select … from … where …`, with the view's condition. */
  select: string;
  orderBy: string;
  limit: string;
}

/**
 * Reads a subject's rows in order without stepping over anyone else's, by merging three ranges of the audience index:
 * its own, the whole workspace's, and those with several viewers.
 */
export function byAudience({ select, orderBy, limit }: OrderedSelect, view: View, parameters: Parameters): string {
  if (view.subject === null) return `${select} order by ${orderBy} limit ${limit}`;
  const direction = orderBy.endsWith(' desc') ? 'desc' : 'asc';
  // A range, not an equality: the planner would drop a constant from the order, and might then walk the whole log.
  const lane = (audience: string): string =>
    `(${select} and audience between ${audience} and ${audience} order by audience ${direction}, ${orderBy} limit ${limit})`;
  const lanes = [
    lane(parameters.bind(view.subject, 'text')),
    lane(`'${EVERYONE}'`),
    `(${select} and audience = '' order by ${orderBy} limit ${limit})`,
  ];
  return `${lanes.join(' union all ')} order by ${orderBy} limit ${limit}`;
}
