import { useState, type ReactNode } from 'react';
import type { Runfeed } from '#client';
import type { Export, SavedQuery } from '#protocol';
import { ParamFields, valuesOf } from '../saved-queries/param-fields.js';
import { Editor, Input, numberIn, Refusal, Select, type Field } from '../shared/forms.js';
import { useLoaded, usePagedList } from '../shared/lists.js';
import { checkUnchanged } from '../shared/unchanged.js';

interface FormProps {
  client: Runfeed;
  /** The export to replace. */
  from?: Export;
  folders: string[];
  /** Called after a refusal too, since that may mean that the list is old. */
  onTried: () => void;
  close: () => void;
}

const definitionOf = ({ next_run_at: _next, cannot_run: _reason, ...definition }: Export): unknown => definition;
const authorOf = ({ created_by }: Export): string => created_by;

export function ExportForm({ client, from, folders, onTried, close }: FormProps): ReactNode {
  const queries = usePagedList<SavedQuery>(client, 'queries', { path: '/v1/queries?limit=1000' });
  const [chosen, setChosen] = useState(from?.query ?? '');
  const [version, setVersion] = useState(String(from?.version ?? ''));
  const loadVersion = () => client.request<SavedQuery>('GET', `/v1/queries/${chosen}`, { query: { version } });
  // The error is ignored here, because a version that does not exist is refused when the form is saved.
  const { value: pinned } = useLoaded(() => (chosen && version ? loadVersion() : undefined), [client, chosen, version]);
  const params = (version ? pinned : queries.items.find(({ name }) => name === chosen))?.params;

  const save = async (field: Field): Promise<void> => {
    const name = from?.name ?? field('name').trim();
    await checkUnchanged(client, { path: '/v1/exports', name, from, definitionOf, authorOf });
    const body = {
      name,
      query: chosen,
      version: numberIn(version),
      params: params ? valuesOf(params, field) : from?.params,
      key_name: field('key_name').trim() || null,
      cron: field('cron').trim(),
      timezone: field('timezone').trim() || undefined,
      format: field('format'),
      bom: field('format') === 'csv' && field('bom') !== '',
      destination: field('destination').trim(),
    };
    await client.request('POST', '/v1/exports', { body });
  };

  return (
    <Editor
      title={from ? `Edit ${from.name}` : 'New export'}
      submit="Save export"
      save={(field) => save(field).finally(onTried)}
      close={close}
    >
      <Refusal error={queries.error} />
      <div className="query-fields">
        {!from && <Input label="Name" name="name" required autoFocus placeholder="nightly_orders" />}
        <label>
          Query
          <select required autoFocus={!!from} value={chosen} onChange={(event) => setChosen(event.target.value)}>
            <option value="">Choose one</option>
            {queries.items.map(({ name }) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        </label>
        <Input
          label="Version"
          type="number"
          min="1"
          placeholder="The latest"
          value={version}
          onChange={(event) => setVersion(event.target.value)}
        />
        <Input
          label="On behalf of"
          name="key_name"
          defaultValue={from?.key_name ?? ''}
          hint="A key's name, if its mask and :caller are to apply."
        />
        {params && <ParamFields key={chosen} params={params} values={chosen === from?.query ? from.params : {}} />}
      </div>
      <div className="query-fields">
        <Input
          label="Schedule"
          name="cron"
          required
          defaultValue={from?.cron ?? '0 2 * * *'}
          hint="Cron: minute, hour, day, month, weekday."
        />
        <Input label="Time zone" name="timezone" placeholder="UTC" defaultValue={from?.timezone} />
        <Select label="Format" name="format" defaultValue={from?.format} choices={['csv', 'ndjson']} />
        <label className="query-check">
          <input type="checkbox" name="bom" defaultChecked={from?.bom} /> CSV for Excel
        </label>
      </div>
      <Input
        label="Destination"
        name="destination"
        required
        list="allowed-folders"
        defaultValue={from?.destination}
        placeholder={`${folders[0] ?? 'reports/'}orders-{date}.csv`}
        hint="In an allowed folder. {date} and {time} stand for those of the run."
      />
      <datalist id="allowed-folders">
        {folders.map((folder) => (
          <option key={folder} value={folder} />
        ))}
      </datalist>
    </Editor>
  );
}
