import { useState, type ReactNode } from 'react';
import type { Workspace } from '#client';
import type { Limits, Usage } from '#protocol';
import { ActionButton } from './shared/actions.js';
import { dayOf } from './shared/format.js';
import { InlineForm, Input, Refusal, type Field } from './shared/forms.js';
import { ListTable, useLoaded, usePagedList } from './shared/lists.js';
import { SYSTEM } from './shared/workspace-page.js';
import { Link, navigate, useParams } from './shell/navigation.js';
import type { Session } from './shell/session.js';

const LIMIT_LABELS: Record<keyof Limits, string> = {
  writes_per_second: 'Writes a second',
  max_streams: 'Streams',
  max_streams_per_key: 'Streams per key',
  event_retention_seconds: 'Keep events (s)',
  run_retention_seconds: 'Keep runs (s)',
};
const LIMIT_NAMES = Object.keys(LIMIT_LABELS) as (keyof Limits)[];

const VIEWS = {
  ops: 'Runs',
  keys: 'Keys',
  jobs: 'Background tasks',
  webhooks: 'Webhooks',
  consumers: 'Consumers',
  alerts: 'Alerts',
  queries: 'Queries',
  exports: 'Exports',
};

const reveal = (element: HTMLElement | null): void => element?.scrollIntoView({ block: 'nearest' });

function UsagePanel({ usage, save }: { usage: Usage; save?: (changes: object) => Promise<boolean> }): ReactNode {
  const inputs = LIMIT_NAMES.map((name) => (
    <Input
      key={name}
      label={LIMIT_LABELS[name]}
      name={name}
      type="number"
      min="0"
      placeholder="not set"
      disabled={!save}
      defaultValue={usage.limits[name] ?? ''}
    />
  ));
  const changesIn = (field: Field): object => {
    const changed = LIMIT_NAMES.filter((name) => field(name) !== String(usage.limits[name] ?? ''));
    return Object.fromEntries(changed.map((name) => [name, field(name) === '' ? null : Number(field(name))]));
  };
  return (
    <div className="box manage-secret" role="status" ref={reveal}>
      <h2>{usage.workspace_id}</h2>
      <p>
        {usage.events_written.toLocaleString()} events written ({(usage.bytes_written / 1e6).toFixed(1)} MB),{' '}
        {usage.writes_dropped > 0 && `${usage.writes_dropped.toLocaleString()} dropped by clients · `}
        {usage.events_kept.toLocaleString()} kept · {usage.open_streams.toLocaleString()} open streams · {usage.keys}{' '}
        keys
      </p>
      {save ? (
        <InlineForm submit="Save limits" onSubmit={(field) => save(changesIn(field))}>
          {inputs}
        </InlineForm>
      ) : (
        <div className="manage-form">{inputs}</div>
      )}
    </div>
  );
}

export function WorkspacesView({ client, me }: Session): ReactNode {
  const list = usePagedList<Workspace>(client, 'workspaces');
  const named = useParams().get('workspace');
  const chosen = named === SYSTEM ? null : named;
  const [saves, setSaves] = useState(0);
  const { value: usage, error } = useLoaded(
    () => (chosen ? client.in(chosen).request<Usage>('GET', '/v1/usage') : undefined),
    [client, chosen, saves],
  );
  const saveLimits = (id: string) => (changes: object) =>
    list.change(async () => {
      // PUT replaces every limit, and those on the screen may be old.
      const path = `/v1/workspaces/${id}/limits`;
      await client.request('PUT', path, { body: { ...(await client.request<Limits>('GET', path)), ...changes } });
      setSaves((count) => count + 1);
    });
  const remove = async ({ id }: Workspace): Promise<void> => {
    if (prompt(`This deletes "${id}" with its keys, events and runs, for good. Type its id to go on.`) !== id) return;
    const isDeleted = await list.change(() => client.request('DELETE', `/v1/workspaces/${id}`));
    if (isDeleted && id === chosen) navigate({ workspace: '' }, 'replaceState');
  };

  return (
    <section className="page manage">
      <h1>Workspaces</h1>
      {!me.read_only && (
        <InlineForm
          submit="Create workspace"
          onSubmit={(field) =>
            list.change(() => client.request('POST', '/v1/workspaces', { body: { id: field('id') } }))
          }
        >
          <Input label="Id" name="id" required placeholder="shop" />
        </InlineForm>
      )}
      <Refusal error={error} />
      {usage && (
        <UsagePanel
          key={JSON.stringify(usage)}
          usage={usage}
          save={me.read_only ? undefined : saveLimits(usage.workspace_id)}
        />
      )}
      <ListTable
        list={list}
        columns={['Id', 'Created', 'Open', 'Actions']}
        empty="No workspaces yet."
        row={(workspace) => (
          <tr key={workspace.id}>
            <th scope="row">{workspace.id}</th>
            <td>{dayOf(workspace.created_at)}</td>
            <td className="manage-prose manage-links">
              {Object.entries(VIEWS).map(([view, title]) => (
                <Link key={view} to={{ view, workspace: workspace.id }}>
                  {title}
                </Link>
              ))}
              <Link to={{ workspace: workspace.id }}>Usage and limits</Link>
            </td>
            <td className="manage-actions">
              {!me.read_only && (
                <ActionButton className="danger" action={() => remove(workspace)}>
                  Delete
                </ActionButton>
              )}
            </td>
          </tr>
        )}
      />
    </section>
  );
}
