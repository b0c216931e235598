import { useState, type ReactNode } from 'react';
import type { Runfeed } from '#client';
import type { Alert, AlertMetric } from '#protocol';
import { useDraft } from '../shared/draft.js';
import { FilterFields, filterIn } from '../shared/filter-fields.js';
import { Editor, Input, numberIn, Select, type Field } from '../shared/forms.js';
import { spellSeconds, wholeSecondsIn } from '../shared/lengths.js';
import { directionOf, METRICS, thresholdOf } from './metrics.js';

function thresholdIn(text: string, metric: AlertMetric, from: Alert | undefined): number | null {
  if (from?.metric === metric && text === thresholdOf(from)) return from.above ?? from.below;
  const threshold = METRICS[metric].read(text);
  if (threshold === undefined) throw new Error(`The threshold must be ${METRICS[metric].expects}.`);
  return threshold;
}

function settingsIn(field: Field, from: Alert | undefined) {
  const metric = field('metric') as AlertMetric;
  const threshold = thresholdIn(field('threshold'), metric, from);
  return {
    metric,
    above: field('direction') === 'above' ? threshold : null,
    below: field('direction') === 'below' ? threshold : null,
    window_seconds: wholeSecondsIn(field('window'), 'The window', '15m, 1h 30m or 2 days') ?? 0,
    min_count: numberIn(field('min_count')) ?? null,
    filter: filterIn(field, from?.filter),
  };
}

function AlertFields({ from, isNew }: { from: Alert | undefined; isNew: boolean }): ReactNode {
  const [metric, setMetric] = useState(from?.metric ?? 'error_rate');
  return (
    <>
      <div className="query-fields">
        {isNew && (
          <Input
            label="Alert name"
            name="name"
            required
            autoFocus
            defaultValue={from?.name}
            placeholder="checkout-failing"
          />
        )}
        <Select
          label="Metric"
          name="metric"
          autoFocus={!isNew}
          value={metric}
          onChange={(event) => setMetric(event.target.value as AlertMetric)}
        >
          {Object.entries(METRICS).map(([name, { title }]) => (
            <option key={name} value={name}>
              {title}
            </option>
          ))}
        </Select>
        <Select
          label="Fires when"
          name="direction"
          defaultValue={from && directionOf(from)}
          choices={['above', 'below']}
        />
        {/* A threshold means something else under another metric, so it starts afresh. */}
        <Input
          key={metric}
          label="Threshold"
          name="threshold"
          required
          defaultValue={from?.metric === metric ? thresholdOf(from) : ''}
          hint={`Give ${METRICS[metric].expects}.`}
        />
        <Input
          label="Window"
          name="window"
          required
          defaultValue={spellSeconds(from?.window_seconds ?? 300)}
          hint="How far back it looks, such as 15m or 25h."
        />
        <Input
          label="Runs at least"
          name="min_count"
          type="number"
          min="0"
          defaultValue={from?.min_count ?? ''}
          hint="It does not fire on fewer."
        />
      </div>
      <FilterFields from={from?.filter} ofRuns />
      <small>To catch a job that did not run, filter on its name and fire when finished runs are below 1.</small>
    </>
  );
}

interface Props {
  client: Runfeed;
  /** The alert to change. Without it, the form makes one. */
  from?: Alert;
  close: () => void;
}

export function AlertForm({ client, from, close }: Props): ReactNode {
  const { alerts } = client.manage;
  const draft = useDraft(from, { reread: ({ name }) => alerts.get(name), together: ['metric', 'above', 'below'] });
  const { base, shown } = draft;
  const save = async (field: Field): Promise<void> => {
    const settings = settingsIn(field, shown);
    await draft.save(settings, (guards) => alerts.save(base?.name ?? field('name').trim(), settings, guards));
  };
  return (
    <Editor
      title={base ? `Edit ${base.name}` : 'New alert'}
      submit="Save alert"
      draft={draft}
      save={save}
      close={close}
    >
      <AlertFields from={shown} isNew={!base} />
    </Editor>
  );
}
