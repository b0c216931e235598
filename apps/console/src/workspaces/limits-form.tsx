import { useState, type ReactNode } from 'react';
import type { Limits } from '#protocol';
import { useChange } from '../shared/changes.js';
import { useDraft } from '../shared/draft.js';
import { InlineForm, Input, numberIn, Refusal, type Field } from '../shared/forms.js';
import { spellSeconds, wholeSecondsIn } from '../shared/lengths.js';
import type { Session } from '../shell/session.js';
import { warningOfRetention } from './retention.js';

const COUNTS = { writes_per_second: 'Writes a second', max_streams: 'Streams', max_streams_per_key: 'Streams per key' };
const LENGTHS = { event_retention_seconds: 'Keep events for', run_retention_seconds: 'Keep runs for' };

function limitsIn(field: Field): Limits {
  const counts = Object.keys(COUNTS).map((name) => [name, numberIn(field(name)) ?? null]);
  const lengths = Object.entries(LENGTHS).map(([name, label]) => [
    name,
    wholeSecondsIn(field(name), `"${label}"`, '12h or 30 days') ?? null,
  ]);
  return Object.fromEntries([...counts, ...lengths]) as Limits;
}

function LimitFields({ from, disabled }: { from: Limits; disabled?: boolean }): ReactNode {
  const namesOf = (labels: object) => Object.entries(labels) as [keyof Limits, string][];
  return (
    <>
      {namesOf(COUNTS).map(([name, label]) => (
        <Input
          key={name}
          {...{ name, label, disabled }}
          type="number"
          min="0"
          placeholder="not set"
          defaultValue={from[name] ?? ''}
        />
      ))}
      {namesOf(LENGTHS).map(([name, label]) => (
        <Input
          key={name}
          {...{ name, label, disabled }}
          size={12}
          placeholder="the default"
          defaultValue={spellSeconds(from[name])}
        />
      ))}
    </>
  );
}

type Props = Session & { workspace: string; from: Limits & { etag: string } };

export function LimitsForm({ client, me, workspace, from }: Props): ReactNode {
  const calls = client.manage.limits;
  const draft = useDraft(from, { reread: () => calls.get(workspace), deedOf: () => 'someone has changed the limits' });
  const { change, refusal } = useChange();
  const [isSaved, setSaved] = useState(false);

  const save = async (field: Field): Promise<void> => {
    setSaved(false);
    const limits = limitsIn(field);
    const warning = await warningOfRetention(client, workspace, draft.base ?? from, limits);
    if (warning && !confirm(`Save the limits of ${workspace}?${warning}`)) return;
    draft.rebase(await draft.save(limits, (guards) => calls.save(workspace, limits, guards)));
    setSaved(true);
  };

  if (me.read_only) {
    return (
      <div className="manage-form">
        <LimitFields key={from.etag} from={from} disabled />
      </div>
    );
  }
  return (
    <>
      <InlineForm submit="Save limits" onSubmit={(field) => change(() => save(field)).then(() => false)}>
        <LimitFields key={draft.revision} from={draft.shown ?? from} />
      </InlineForm>
      <Refusal error={refusal} />
      <small aria-live="polite">{isSaved ? 'Saved.' : 'Give a length with its unit, such as 12h or 30 days.'}</small>
    </>
  );
}
