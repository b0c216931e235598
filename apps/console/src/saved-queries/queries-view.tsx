import type { ReactNode } from 'react';
import type { SavedQuery } from '#protocol';
import { ActionButton } from '../shared/actions.js';
import { dayOf, formatCount, formatDuration } from '../shared/format.js';
import { Refusal, useEditing } from '../shared/forms.js';
import { ListTable, useList, useListOrOne, type PagedList } from '../shared/lists.js';
import { hasScopes } from '../shared/scopes.js';
import { WorkspacePage } from '../shared/workspace-page.js';
import { Link, navigate } from '../shell/navigation.js';
import type { Session } from '../shell/session.js';
import { Connections } from './connections.js';
import { QueryForm } from './query-form.js';
import { TryQuery } from './try-query.js';
import { ColumnChanges, Versions } from './versions.js';
import './queries.css';

function audienceOf(keys: string[]): string {
  return keys.includes('*') ? 'all members' : keys.join(', ') || 'admins only';
}

function QueryList({ list }: { list: PagedList<SavedQuery> }): ReactNode {
  return (
    <ListTable
      list={list}
      columns={['Query', 'Parameters', 'Version']}
      empty="No query has been saved that this key may run."
      row={({ name, description, params, version, connection }) => (
        <tr key={name}>
          <th scope="row" className="manage-prose">
            <Link to={{ id: name }}>{name}</Link>
            <small>{description}</small>
          </th>
          <td className="manage-prose">{Object.keys(params).join(', ') || 'No parameters'}</td>
          <td>
            Version {version}
            <small>on {connection}</small>
          </td>
        </tr>
      )}
    />
  );
}

function QueryFacts({ query }: { query: SavedQuery }): ReactNode {
  const { name, version, description, connection, timeout_seconds, max_rows, created_at, sql, keys, mask } = query;
  const facts = [
    `Version ${version}, saved ${dayOf(created_at)}`,
    `on ${connection}`,
    `at most ${formatDuration(timeout_seconds * 1000)} and ${formatCount(max_rows)} rows`,
    keys && `for ${audienceOf(keys)}`,
    mask?.length && `masks ${mask.join(', ')}`,
  ];
  return (
    <section className="panel query-panel">
      <h2>{name}</h2>
      {description && <p>{description}</p>}
      <small>{facts.filter(Boolean).join(' · ')}</small>
      {sql && <pre>{sql}</pre>}
      <small>
        Call it as <code>GET /q/{name}</code>, or as an MCP tool.{' '}
        <Link to={{ view: 'ops', id: '', query: name }}>Its runs</Link>
      </small>
    </section>
  );
}

interface AdminProps extends Session {
  list: PagedList<SavedQuery>;
  /** The name that the URL gives, and the query that has it. */
  id: string;
  opened?: SavedQuery;
  children: ReactNode;
}

/** An open form stays even if its query is deleted, so that nothing typed is lost. */
function AdminTools({ client, me, list, id, opened, children }: AdminProps): ReactNode {
  const connections = useList(client.manage.connections.list, [], { pageSize: Infinity });
  const { editing, edit, close } = useEditing<SavedQuery>();
  const remove = async ({ name, etag }: SavedQuery): Promise<void> => {
    if (!confirm(`Delete ${name} with all its versions?`)) return;
    if (await list.change(() => client.manage.queries.delete(name, { ifMatch: etag }))) navigate({ id: '' });
  };
  return (
    <>
      {!me.read_only && (opened || !id) && (
        <div className="query-actions">
          <button aria-expanded={!!editing} onClick={() => editing || edit(opened)}>
            {opened ? 'New version' : 'New query'}
          </button>
          {opened && (
            <ActionButton className="danger" action={() => remove(opened)}>
              Delete
            </ActionButton>
          )}
        </div>
      )}
      {opened && <ColumnChanges client={client} query={opened} />}
      {editing && (
        <QueryForm
          client={client}
          key={editing.key}
          from={editing.from}
          connections={connections.items}
          onSaved={({ name }) => navigate({ id: name })}
          close={close}
        />
      )}
      {children}
      {opened && <Versions client={client} me={me} query={opened} />}
      {!id && <Connections client={client} me={me} list={connections} />}
    </>
  );
}

function WorkspaceQueries({ client, me, id }: Session & { id: string }): ReactNode {
  const { list, opened } = useListOrOne(client.manage.queries, id);

  const content = opened ? (
    <>
      <QueryFacts query={opened} />
      <TryQuery key={opened.version} client={client} query={opened} />
    </>
  ) : id ? (
    !list.loading && <p>There is no such query, or this key may not run it.</p>
  ) : (
    <QueryList list={list} />
  );
  return (
    <>
      {id && <Link to={{ id: '' }}>← All queries</Link>}
      {id && <Refusal error={list.error} />}
      {me.role === 'member' || !hasScopes(me, 'manage') ? (
        content
      ) : (
        <AdminTools client={client} me={me} list={list} id={id} opened={opened}>
          {content}
        </AdminTools>
      )}
    </>
  );
}

/** Opening another query starts afresh, which closes the form and reads the list again. */
const QueriesById = (props: Session & { id: string }): ReactNode => <WorkspaceQueries key={props.id} {...props} />;

export function QueriesView(session: Session): ReactNode {
  return <WorkspacePage {...session} title="Queries" className="queries" content={QueriesById} />;
}
