import { useEffect, useMemo, useRef, type ComponentType, type ReactNode } from 'react';
import { Link, navigate, useParams } from '../shell/navigation.js';
import type { Session } from '../shell/session.js';
import { dayOf } from './format.js';
import { InlineForm, Input, type Field } from './forms.js';
import { ListTable, useList } from './lists.js';

/** The workspace that holds the operators' keys. */
export const SYSTEM = '_system';

interface PageProps extends Session {
  title: string;
  className?: string;
  /** The text of a link to the operators' own workspace. Without it, that workspace is not offered. */
  system?: string;
  /** Replaces the workspace's id in the heading. */
  owner?: string;
  /** Gets a client that is scoped to the workspace, and starts afresh when the workspace changes. */
  content: ComponentType<Session & { workspace: string; id: string }>;
}

function choose(field: Field): boolean {
  navigate({ workspace: field('workspace').trim() });
  return true;
}

function WorkspacePicker({ client, title, system }: Pick<PageProps, 'client' | 'title' | 'system'>): ReactNode {
  const list = useList(client.manage.workspaces.list, []);
  return (
    <>
      <InlineForm submit={`Show its ${title.toLowerCase()}`} onSubmit={choose}>
        <Input label="Workspace" name="workspace" required />
      </InlineForm>
      <ListTable
        list={list}
        columns={['Choose a workspace', 'Created']}
        empty="There is no workspace yet. Create one under Workspaces."
        row={({ id, created_at }) => (
          <tr key={id}>
            <th scope="row">
              <Link to={{ workspace: id }}>{id}</Link>
            </th>
            <td>{dayOf(created_at)}</td>
          </tr>
        )}
      />
      {system && (
        <p>
          <Link to={{ workspace: SYSTEM }}>{system}</Link>
        </p>
      )}
    </>
  );
}

/**
 * A page about one workspace, which the URL names, as it does the `id` of an opened item. It never falls back on
 * another workspace than the one named, and an operator has none by default, so no change lands where it was not meant.
 */
export function WorkspacePage(props: PageProps): ReactNode {
  const { client, me, title, className = '', system, owner, content: Content } = props;
  const params = useParams();
  const id = params.get('id') ?? '';
  const isOperator = me.role === 'operator';
  const workspace = params.get('workspace') || (isOperator ? undefined : me.workspace_id);
  const isForeign = !isOperator && workspace !== me.workspace_id;
  const scoped = useMemo(() => client.in(workspace), [client, workspace]);
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => heading.current?.focus(), [id, workspace]);

  return (
    <section className={`page manage ${className}`}>
      <div className="manage-head">
        <h1 ref={heading} tabIndex={-1}>
          {workspace && !isForeign ? `${title} of ${owner ?? workspace}` : title}
        </h1>
        {isOperator && workspace && <Link to={{ workspace: '', id: '' }}>Choose another workspace</Link>}
      </div>
      {!workspace ? (
        <WorkspacePicker client={client} title={title} system={system} />
      ) : isForeign ? (
        <p role="alert">
          This link is for the workspace {workspace}, and you are signed in to {me.workspace_id}.{' '}
          <Link to={{ workspace: '', id: '' }}>Show your own {title.toLowerCase()}</Link>
        </p>
      ) : (
        <Content key={workspace} client={scoped} me={me} workspace={workspace} id={id} />
      )}
    </section>
  );
}
