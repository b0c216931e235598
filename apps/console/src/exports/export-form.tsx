import { useState, type ReactNode } from 'react';
import type { Runfeed } from '#client';
import type { Export } from '#protocol';
import { ParamFields, paramsIn } from '../saved-queries/param-fields.js';
import { useDraft } from '../shared/draft.js';
import { FilterFields, filterIn } from '../shared/filter-fields.js';
import { Editor, Input, numberIn, Refusal, Select, type Field } from '../shared/forms.js';
import { useRead } from '../shared/reads.js';

const LABELS = { params: 'parameters', key_name: 'on behalf of', cron: 'schedule', bom: 'CSV for Excel' };

/** The choice that stands for the runs. No query can have this name. */
const RUNS = ':runs';

const settingsIn = (field: Field, from?: Export) => ({
  query: field('query') === RUNS ? null : field('query'),
  runs: field('query') === RUNS ? { filter: filterIn(field, from?.runs?.filter) } : null,
  version: numberIn(field('version')) ?? null,
  params: field('query') === RUNS ? {} : paramsIn(field),
  key_name: field('key_name').trim() || null,
  cron: field('cron').trim(),
  timezone: field('timezone').trim() || null,
  format: field('format') as Export['format'],
  bom: field('bom') !== '',
  destination: field('destination').trim(),
});

interface Props {
  client: Runfeed;
  /** The export to replace. */
  from?: Export;
  folders: string[];
}

function ExportFields({ client, from, folders, isNew }: Props & { isNew: boolean }): ReactNode {
  const { queries } = client.manage;
  const all = useRead(queries.list, []);
  const [chosen, setChosen] = useState(from?.runs ? RUNS : (from?.query ?? ''));
  const [version, setVersion] = useState(String(from?.version ?? ''));
  const [format, setFormat] = useState<string>(from?.format ?? 'csv');
  const pinned = useRead(chosen && chosen !== RUNS && version ? queries.get : undefined, [chosen], {
    query: { version: Number(version) },
  });
  const params = (version ? pinned.value : all.value?.find(({ name }) => name === chosen))?.params;

  return (
    <>
      <Refusal error={all.error ?? pinned.error} />
      <div className="query-fields">
        {isNew && (
          <Input label="Name" name="name" required autoFocus defaultValue={from?.name} placeholder="nightly_orders" />
        )}
        <Select
          label="Query"
          name="query"
          required
          autoFocus={!isNew}
          value={chosen}
          onChange={(event) => setChosen(event.target.value)}
          choices={all.value?.map(({ name }) => name)}
        >
          <option value="">Choose one</option>
          <option value={RUNS}>No query: the finished runs</option>
        </Select>
        {chosen !== RUNS && (
          <Input
            label="Version"
            name="version"
            type="number"
            min="1"
            placeholder="The latest"
            value={version}
            onChange={(event) => setVersion(event.target.value)}
          />
        )}
        <Input
          label="On behalf of"
          name="key_name"
          defaultValue={from?.key_name ?? ''}
          hint="A key's name, if its mask and :caller are to apply."
        />
        {chosen !== RUNS && <ParamFields params={params} initial={from?.params} />}
      </div>
      {chosen === RUNS && <FilterFields from={from?.runs?.filter} ofRuns />}
      <div className="query-fields">
        <Input
          label="Schedule"
          name="cron"
          required
          defaultValue={from?.cron ?? '0 2 * * *'}
          hint="Cron: minute, hour, day, month, weekday."
        />
        <Input label="Time zone" name="timezone" placeholder="UTC" defaultValue={from?.timezone} />
        <Select
          label="Format"
          name="format"
          value={format}
          onChange={(event) => setFormat(event.target.value)}
          choices={['csv', 'ndjson']}
        />
        {format === 'csv' && (
          <label className="query-check">
            <input type="checkbox" name="bom" defaultChecked={from?.bom} /> CSV for Excel
          </label>
        )}
      </div>
      <Input
        label="Destination"
        name="destination"
        required
        list="allowed-folders"
        defaultValue={from?.destination}
        placeholder={`${folders[0] ?? 'reports/'}${chosen === RUNS ? 'runs-{time}' : 'orders-{date}'}.csv`}
        hint="In an allowed folder. {date} and {time} stand for those of the run."
      />
      <datalist id="allowed-folders">
        {folders.map((folder) => (
          <option key={folder} value={folder} />
        ))}
      </datalist>
    </>
  );
}

export function ExportForm({ client, from, folders, close }: Props & { close: () => void }): ReactNode {
  const { exports } = client.manage;
  const draft = useDraft(from, {
    reread: ({ name }) => exports.get(name),
    labels: LABELS,
    deedOf: ({ created_by, name }) => `${created_by} has changed ${name}`,
  });
  const { base, shown } = draft;
  const save = async (field: Field): Promise<void> => {
    const [name, settings] = [base?.name ?? field('name').trim(), settingsIn(field, shown)];
    await draft.save(settings, (guards) => exports.save({ name, ...settings }, guards));
  };
  return (
    <Editor
      title={base ? `Edit ${base.name}` : 'New export'}
      submit="Save export"
      draft={draft}
      save={save}
      close={close}
    >
      <ExportFields client={client} from={shown} folders={folders} isNew={!base} />
    </Editor>
  );
}
