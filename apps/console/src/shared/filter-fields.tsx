// The stored filter of a webhook, a consumer or an alert, as text and as the fields of a form.
import type { ReactNode } from 'react';
import { splitFilter } from '#client';
import type { Filter, FilterName, LabelFilter } from '#protocol';
import { FILTER_NAMES } from '#protocol/fields';
import { spellDuration } from '#protocol/lengths';
import { literal } from '../runs/filters.js';
import { Input, type Field } from './forms.js';
import { millisecondsIn } from './lengths.js';
import { Pairs, pairsIn, type Pair } from './pairs.js';

/** These come first, in this order. Any other filter follows under its own name. */
const FIELDS: Partial<Record<FilterName, [label: string, example?: string]>> = {
  type: ['Type', 'run.*, alert.*'],
  name: ['Name', 'invoice*'],
  status: ['Status', 'error, cancelled'],
  source: ['Source', 'rest, mcp'],
  kind: ['Kind'],
  query: ['Query'],
  connection: ['Connection'],
  key: ['Key name'],
  run_id: ['Run id'],
  thread_id: ['Thread id'],
  title: ['Title'],
  code: ['Code'],
  cause: ['Cause'],
  q: ['Text', 'timed out'],
  will_retry: ['Will retry', 'false'],
  subject: ['Subject'],
  trace_id: ['Trace id'],
  parent_run_id: ['Parent run id'],
};
const NAMES = [...new Set([...(Object.keys(FIELDS) as FilterName[]), ...FILTER_NAMES])];
const LABEL = 'label.';

export function describeFilter(filter: Filter, ifEmpty = 'All events'): string {
  const conditions = Object.entries(filter).flatMap(([name, values]) => {
    if (Array.isArray(values)) return `${name}: ${values.join(', ')}`;
    if (typeof values === 'number') return `${name}: ${values}`;
    return values ? 'or with no thread' : [];
  });
  return conditions.join(' · ') || ifEmpty;
}

/** An input drops line breaks, so the text does too. */
const textOf = (values: string[] = []): string =>
  values
    .map(literal)
    .join(', ')
    .replace(/[\r\n]/g, '');

/**
 * A field that was not touched keeps its values exactly, even those that could not be typed. An empty value between commas
 * is sent, and refused, so that a typo cannot widen the filter.
 */
function valuesIn(text: string, before: string[] | undefined): string[] {
  return before && text === textOf(before) ? before : splitFilter(text).map((value) => value.trim());
}

export function filterIn(field: Field, from: Filter = {}): Filter {
  const filter: Filter = {};
  for (const name of NAMES) {
    const text = field(`filter.${name}`);
    if (text.trim() !== '' || (from[name] && text === textOf(from[name]))) filter[name] = valuesIn(text, from[name]);
  }
  if (filter.status) filter.status = filter.status.map((status) => status.toLowerCase());
  for (const [key, text] of pairsIn(field, 'Label')) filter[`${LABEL}${key}`] = valuesIn(text, from[`${LABEL}${key}`]);
  filter.min_duration_ms = millisecondsIn(field('filter.min_duration_ms'), '"Took at least"', '800ms or 2s');
  filter.include_unthreaded = field('filter.include_unthreaded') ? true : from.include_unthreaded && undefined;
  return filter;
}

interface Props {
  from?: Filter;
  /** Leaves out the fields that only events have. */
  ofRuns?: boolean;
}

export function FilterFields({ from = {}, ofRuns = false }: Props): ReactNode {
  const labels = Object.keys(from)
    .filter((name): name is LabelFilter => name.startsWith(LABEL))
    .map((name): Pair => [name.slice(LABEL.length), textOf(from[name])]);
  return (
    <details className="manage-filter" open={Object.keys(from).length > 0}>
      <summary>Filter</summary>
      <small>
        Commas separate alternatives, and \, is a comma in a value. {ofRuns ? 'A run' : 'An event'} must pass every
        field that is filled in.
      </small>
      <div className="manage-filter-fields">
        {NAMES.filter((name) => !ofRuns || name !== 'type' || from.type).map((name) => (
          <Input
            key={name}
            label={FIELDS[name]?.[0] ?? name}
            name={`filter.${name}`}
            placeholder={FIELDS[name]?.[1]}
            defaultValue={textOf(from[name])}
          />
        ))}
        <Input
          label="Took at least"
          name="filter.min_duration_ms"
          placeholder="800ms"
          defaultValue={from.min_duration_ms === undefined ? '' : spellDuration(from.min_duration_ms)}
        />
      </div>
      <Pairs of="Label" initial={labels} example={['region', 'eu, us']} />
      <label className="query-check">
        <input type="checkbox" name="filter.include_unthreaded" defaultChecked={from.include_unthreaded} /> Let{' '}
        {ofRuns ? 'runs' : 'events'} with no thread pass too
      </label>
    </details>
  );
}
