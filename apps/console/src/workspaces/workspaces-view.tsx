import { useMemo, type ReactNode } from 'react';
import type { Workspace } from '#client';
import { ActionButton } from '../shared/actions.js';
import { dayOf } from '../shared/format.js';
import { InlineForm, Input, Refusal } from '../shared/forms.js';
import { ListTable, useList } from '../shared/lists.js';
import { useRead } from '../shared/reads.js';
import { SYSTEM } from '../shared/workspace-page.js';
import { Link, navigate, useParams } from '../shell/navigation.js';
import type { Session } from '../shell/session.js';
import { LimitsForm } from './limits-form.js';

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

function UsagePanel({ client: unscoped, me, workspace }: Session & { workspace: string }): ReactNode {
  const client = useMemo(() => unscoped.in(workspace), [unscoped, workspace]);
  const { value: usage, error } = useRead(client.manage.workspaces.usage, []);
  const { value: limits, error: limitsError } = useRead(unscoped.manage.limits.get, [workspace]);
  if (!usage || !limits) return <Refusal error={error ?? limitsError} />;
  return (
    <div className="box manage-secret" ref={reveal}>
      <h2>{usage.workspace_id}</h2>
      <p role="status">
        {usage.events_written.toLocaleString()} events written ({(usage.bytes_written / 1e6).toFixed(1)} MB),{' '}
        {usage.writes_dropped > 0 && `${usage.writes_dropped.toLocaleString()} dropped by clients · `}
        {usage.events_kept.toLocaleString()} kept · {usage.open_streams.toLocaleString()} open streams · {usage.keys}{' '}
        keys
      </p>
      <LimitsForm client={unscoped} me={me} workspace={workspace} from={limits} />
    </div>
  );
}

export function WorkspacesView({ client, me }: Session): ReactNode {
  const { workspaces } = client.manage;
  const list = useList(workspaces.list, []);
  const named = useParams().get('workspace');
  const chosen = named === SYSTEM ? null : named;
  const remove = async ({ id, etag }: Workspace): Promise<void> => {
    if (prompt(`This deletes "${id}" with its keys, events and runs, for good. Type its id to go on.`) !== id) return;
    const isDeleted = await list.change(() => workspaces.delete(id, { ifMatch: etag }));
    if (isDeleted && id === chosen) navigate({ workspace: '' }, 'replaceState');
  };

  return (
    <section className="page manage">
      <h1>Workspaces</h1>
      {!me.read_only && (
        <InlineForm
          submit="Create workspace"
          onSubmit={(field, send) =>
            list.change(() => send((once) => workspaces.create({ id: field('id').trim() }, { ...once, ifNew: true })))
          }
        >
          <Input label="Id" name="id" required placeholder="shop" />
        </InlineForm>
      )}
      {chosen && <UsagePanel key={chosen} client={client} me={me} workspace={chosen} />}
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
