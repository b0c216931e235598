import { useRef, useState, type ReactNode } from 'react';
import type { Runfeed } from '#client';
import type { Connection, Param, ParamType, SavedQuery } from '#protocol';
import { warningOf } from '../exports/impact.js';
import { useDraft } from '../shared/draft.js';
import { CODE, Editor, Input, numberIn, Select, type Field } from '../shared/forms.js';
import { millisecondsIn, spellSeconds } from '../shared/lengths.js';
import { isSame } from '../shared/merge.js';
import { EmptyText, EXAMPLES } from './param-fields.js';

const LABELS = { sql: 'SQL', params: 'parameters', timeout_seconds: 'timeout', max_rows: 'row limit' };

type Row = Partial<Param> & { id: number; name?: string };

const rowsOf = (query: SavedQuery | undefined): Row[] =>
  Object.entries(query?.params ?? {}).map(([name, param], id) => ({ ...param, name, id }));

const namesIn = (text: string): string[] =>
  text
    .split(',')
    .map((name) => name.trim())
    .filter(Boolean);

function paramsOf(field: Field, initial: Row[]): Record<string, Param> {
  const params = new Map<string, Param>();
  for (const id of field('rows').match(/\d+/g) ?? []) {
    const part = (name: string): string => field(`${id}.${name}`);
    const name = part('name').trim();
    if (params.has(name)) throw new Error(`Two parameters are named ${name}.`);
    const [text, before] = [part('default'), initial[Number(id)]?.default];
    // A default that was not touched keeps its value exactly, which may be a number.
    const given = before !== undefined && text === String(before) ? before : text;
    params.set(name, {
      type: part('type') as ParamType,
      default: given === '' && !part('empty') ? undefined : given,
      optional: part('optional') ? true : undefined,
      description: part('description') || undefined,
    });
  }
  return Object.fromEntries(params);
}

function ParamRow({ row, remove }: { row: Row; remove: () => void }): ReactNode {
  const { id, name } = row;
  const [type, setType] = useState<string>(row.type ?? 'string');
  const [text, setText] = useState(String(row.default ?? ''));
  return (
    <div className="query-param" role="group" aria-label={`Parameter ${name ?? id + 1}`}>
      <Input label="Parameter" name={`${id}.name`} defaultValue={name} required autoFocus={!name} />
      <Select
        label="Type"
        name={`${id}.type`}
        value={type}
        onChange={({ target }) => setType(target.value)}
        choices={Object.keys(EXAMPLES)}
      />
      <Input label="Default" name={`${id}.default`} value={text} onChange={({ target }) => setText(target.value)} />
      <Input label="Meaning" name={`${id}.description`} defaultValue={row.description} />
      <label className="query-check">
        <input type="checkbox" name={`${id}.optional`} defaultChecked={row.optional} /> Optional
      </label>
      <button type="button" onClick={remove}>
        Remove
      </button>
      {type === 'string' && text === '' && (
        <EmptyText name={`${id}.empty`} defaultChecked={row.default === ''}>
          It is an empty text if it is left out
        </EmptyText>
      )}
    </div>
  );
}

interface FieldsProps {
  isNew: boolean;
  from: SavedQuery | undefined;
  connections: Connection[];
}

function QueryFields({ isNew, from, connections }: FieldsProps): ReactNode {
  const [rows, setRows] = useState(() => rowsOf(from));
  const nextId = useRef(rows.length);
  // The query's own connection is offered before the list has come, so that no other takes its place.
  const choices = new Set([...(from ? [from.connection] : []), ...connections.map(({ name }) => name)]);
  return (
    <>
      <div className="query-fields">
        {isNew && (
          <Input
            label="Name"
            name="name"
            required
            autoFocus
            defaultValue={from?.name}
            placeholder="orders_by_customer"
          />
        )}
        <Select
          label="Connection"
          name="connection"
          required
          defaultValue={from?.connection}
          choices={[...choices].toSorted()}
        />
      </div>
      <label>
        Description
        <textarea name="description" rows={2} defaultValue={from?.description ?? ''} />
      </label>
      <label>
        SQL
        <textarea
          {...CODE}
          className="query-sql"
          name="sql"
          rows={8}
          required
          autoFocus={!isNew}
          defaultValue={from?.sql}
        />
        <small>One SELECT. :name is a parameter, and :caller the name of the calling key.</small>
      </label>
      <input type="hidden" name="rows" value={rows.map(({ id }) => id).join()} />
      {rows.map((row) => (
        <ParamRow key={row.id} row={row} remove={() => setRows(rows.filter((other) => other !== row))} />
      ))}
      <div>
        <button type="button" onClick={() => setRows([...rows, { id: nextId.current++ }])}>
          Add a parameter
        </button>
      </div>
      <div className="query-fields">
        <Input
          label="Keys"
          name="keys"
          defaultValue={from?.keys?.join(', ')}
          hint="Members who may run it, with commas. * is all."
        />
        <Input
          label="Mask"
          name="mask"
          defaultValue={from?.mask?.join(', ')}
          hint="Columns that members are not given."
        />
        <Input label="Timeout" name="timeout" placeholder="30s" defaultValue={spellSeconds(from?.timeout_seconds)} />
        <Input
          label="Row limit"
          name="max_rows"
          type="number"
          min="1"
          placeholder="The deployment's"
          defaultValue={from?.max_rows}
        />
      </div>
    </>
  );
}

function timeoutIn(text: string, before: number | undefined): number | undefined {
  if (text === spellSeconds(before)) return before;
  const ms = millisecondsIn(text, 'The timeout', '500ms or 30s');
  return ms && ms / 1000;
}

const settingsIn = (field: Field, shown: SavedQuery | undefined) => ({
  connection: field('connection'),
  description: field('description') || null,
  sql: field('sql'),
  params: paramsOf(field, rowsOf(shown)),
  keys: namesIn(field('keys')),
  // A column's own name may hold a comma.
  mask: field('mask') === shown?.mask?.join(', ') ? shown.mask : namesIn(field('mask')),
  timeout_seconds: timeoutIn(field('timeout'), shown?.timeout_seconds),
  max_rows: numberIn(field('max_rows')),
});

/** The server takes any name, since a key may be made after its query. So a typo would go unnoticed. */
async function warningOfUnknown(client: Runfeed, added: string[]): Promise<string> {
  const named = added.filter((name) => name !== '*');
  if (named.length === 0) return '';
  const working = new Set(
    (await client.manage.keys.list()).flatMap(({ name, revoked_at }) => (revoked_at ? [] : name)),
  );
  const unknown = named.filter((name) => !working.has(name));
  if (unknown.length === 0) return '';
  return `\n\nNo key in use is named ${unknown.join(' or ')}. Check the spelling, unless you mean a key that is yet to be made.`;
}

interface FormProps {
  client: Runfeed;
  /** The version to start from. Without it, the form makes a query. */
  from?: SavedQuery;
  connections: Connection[];
  onSaved: (query: SavedQuery) => void;
  close: () => void;
}

export function QueryForm({ client, from, connections, onSaved, close }: FormProps): ReactNode {
  const { queries } = client.manage;
  const draft = useDraft(from, {
    reread: ({ name }) => queries.get(name),
    labels: LABELS,
    deedOf: ({ created_by, version }) => `${created_by} has saved version ${version}`,
  });
  const { base, shown } = draft;

  const save = async (field: Field): Promise<unknown> => {
    const [name, settings] = [base?.name ?? field('name').trim(), settingsIn(field, shown)];
    const { connection, sql, params, keys } = settings;
    // A mask that was left alone is not sent, so that it follows a column which has been renamed.
    const mask = base && isSame(settings.mask, base.mask) ? undefined : settings.mask;
    const impact =
      base &&
      (await queries.impact(name, { connection, sql, params, keys, mask }).catch(async (error: unknown) => {
        await draft.check(settings);
        throw error;
      }));
    const added = keys.filter((key) => !base?.keys?.includes(key));
    const warning = (await warningOfUnknown(client, added)) + warningOf(impact?.exports ?? []);
    if (warning) {
      // A stale form is caught first, or the warning would be about changes that the user never made.
      await draft.check(settings);
      if (!confirm(`Save this version of ${name}?${warning}`)) return false;
    }
    return onSaved(await draft.save(settings, (guards) => queries.save({ ...settings, name, mask }, guards)));
  };

  return (
    <Editor
      title={base ? `Version ${base.version + 1} of ${base.name}` : 'New query'}
      submit="Save query"
      draft={draft}
      save={save}
      close={close}
    >
      <QueryFields isNew={!base} from={shown} connections={connections} />
    </Editor>
  );
}
