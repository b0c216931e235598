// The index of terms leads from a field's value to the finished runs that have it. A term is the text `<field>=<value>`,
// which term.sql turns into a key. This file has both sides: the terms of a run, and those that a view asks for.
import { sqlTypeOf, type Parameters } from '#log';
import { EVERYONE, FIELDS, FILTERS, type Condition, type FilteredField, type View } from '#protocol';

/** Other indexes serve the first two, and the next two have only a few values. A search has no whole value to look up. */
const WITHOUT_TERM: FilteredField[] = ['run_id', 'thread_id', 'type', 'will_retry', 'search_text'];

/** The first two share the term `subject`. A title is looked for among the names and the queries. */
const WITHOUT_OWN_TERM: FilteredField[] = ['key_name', 'visible_to', 'title'];

const INDEXED = Object.values(FILTERS)
  .map(({ name }) => name)
  .filter((name) => ![...WITHOUT_TERM, ...WITHOUT_OWN_TERM].includes(name));

/** Most runs have these values, so they are left out of the index. */
const USUAL: Partial<Record<FilteredField, string>> = { source: 'rest', status: 'success' };

const MAX_LABELS = 32;

/** Marks a run with more labels than are indexed, which is then a candidate for any label. */
const MANY_LABELS = 'labels';

/** A duration's term is the exponent of its power of two. Anything longer counts as this. */
const MAX_EXPONENT = 40;

const isId = (field: FilteredField): boolean => sqlTypeOf(field) === 'uuid';

function fieldKeysSql(field: FilteredField): string[] {
  if (isId(field))
    return ['term', 'second_term'].map((key) => `runfeed.${key}('${field}=' || replace(${field}::text, '-', ''))`);
  return [`runfeed.term('${field}=' || ${USUAL[field] ? `nullif(${field}, '${USUAL[field]}')` : field})`];
}

/** Computes the keys of a run from its columns. */
export const TERMS_OF_RUN = `array_remove(
  array[
    ${INDEXED.flatMap(fieldKeysSql).join()},
    runfeed.term('cause=' || error_line), runfeed.term('workspace=' || workspace_id), runfeed.term('subject=' || nullif(key_name, visible_to[1])),
    case when duration_ms >= 1 then
      runfeed.term('duration=' || least(floor(ln(duration_ms) / ln(2::float8) + 1e-9), ${MAX_EXPONENT})::int::text) end
  ]
  || case when cardinality(visible_to) > 1 then array(select runfeed.term('subject=' || unnest(visible_to)))
    else array[runfeed.term('subject=' || visible_to[1])] end
  || case when labels is not null then array(
    select unnest(array[runfeed.term(label), runfeed.second_term(label)]) from (
      select case when n > ${MAX_LABELS} then '${MANY_LABELS}' else 'label.' || key || '=' || value end
      from jsonb_each_text(runfeed.parse_json(labels)) with ordinality each_label (key, value, n) limit ${MAX_LABELS + 1}
    ) first_labels (label)) end,
  null)`;

/** Every run that passes a condition has one of `terms`. */
interface Alternatives {
  terms: string[];
  hasSecondKey?: boolean;
}

/** Gives nothing if the index cannot tell. */
function alternativesOf(condition: Condition): Alternatives | [] {
  if (condition.facet === 'label')
    return {
      terms: [MANY_LABELS, ...condition.values.map((value) => `label.${condition.key}=${value}`)],
      hasSecondKey: true,
    };
  if (condition.facet === 'duration_ms') {
    if (condition.atLeast < 1) return [];
    const least = Math.min(Math.floor(condition.atLeast).toString(2).length - 1, MAX_EXPONENT);
    return { terms: Array.from({ length: MAX_EXPONENT + 1 - least }, (_, above) => `duration=${least + above}`) };
  }
  const { facet, values, prefixes } = condition;
  if (prefixes.length > 0) return [];
  if (facet === 'title') return { terms: values.flatMap((value) => [`name=${value}`, `query=${value}`]) };
  if (facet === 'key_name' || facet === 'visible_to') return { terms: values.map((value) => `subject=${value}`) };
  const field = INDEXED.find((name) => name === facet);
  if (!field || values.includes(USUAL[field] ?? '')) return [];
  const texts = FIELDS[field].kind === 'uuid' ? values.map((id) => id.replaceAll('-', '')) : values;
  return { terms: texts.map((text) => `${field}=${text}`), hasSecondKey: isId(field) };
}

/** What the index of terms can tell of a view. It is empty if that would be no narrower than the workspace. */
export function termsOf({ subjects, conditions }: View): Alternatives[] {
  const groups = conditions.flatMap(alternativesOf);
  return subjects ? [...groups, { terms: [...subjects, EVERYONE].map((subject) => `subject=${subject}`) }] : groups;
}

/** A condition on the column `terms` that every run of the view meets. Other runs may meet it too. */
export function termsSql(workspaceId: string | null, view: View, parameters: Parameters): string {
  const groups = [...termsOf(view), ...(workspaceId === null ? [] : [{ terms: [`workspace=${workspaceId}`] }])];
  const hasAny = (key: string, terms: string[]): string =>
    `terms && array(select runfeed.${key}(unnest(${parameters.bind(terms, 'text[]')})))`;
  return groups
    .flatMap(({ terms, hasSecondKey }) => [
      hasAny('term', terms),
      ...(hasSecondKey ? [hasAny('second_term', terms)] : []),
    ])
    .join(' and ');
}
