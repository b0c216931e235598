import { useState, type ReactNode } from 'react';
import type { Key, KeyWithSecret } from '#client';
import { ActionButton } from '../shared/actions.js';
import type { Send } from '../shared/changes.js';
import { serverNow } from '../shared/clock.js';
import { dayOf } from '../shared/format.js';
import { InlineForm, Input, Select, useEditing, type Field } from '../shared/forms.js';
import { ListTable, SecretOnce, useList } from '../shared/lists.js';
import { hasScopes, SCOPES } from '../shared/scopes.js';
import { SYSTEM, WorkspacePage } from '../shared/workspace-page.js';
import type { Session } from '../shell/session.js';
import { Checks, lastUse } from './fields.js';
import { warningForKey } from './key-impact.js';
import { HandOverForm, isPerson, PersonName, shownNameOf } from './people.js';
import { ScopesForm, scopesIn } from './scopes-form.js';

const REFRESH_MS = 10_000;

const SCOPES_HINT =
  'Within its role, a key needs read to see runs, write to record them, tokens to make tokens for browsers, and manage for keys, webhooks and other settings.';

function stateOf(key: Key): string {
  const { revoked_at, expires_at, lapses_at } = key;
  if (revoked_at) return `${isPerson(key) ? 'Signed out' : 'Revoked'} ${dayOf(revoked_at)}`;
  if (lapses_at) return `Lapses ${dayOf(lapses_at)}`;
  if (!expires_at) return 'In use';
  return `${Date.parse(expires_at) > serverNow() ? 'Expires' : 'Expired'} ${dayOf(expires_at)}`;
}

function WorkspaceKeys({ client, me, workspace }: Session & { workspace: string }): ReactNode {
  const { keys } = client.manage;
  const list = useList(keys.list, [], { refreshMs: REFRESH_MS });
  const [shown, setShown] = useState<KeyWithSecret>();
  const { editing, edit, close } = useEditing<Key>();
  const [leaver, setLeaver] = useState<Key>();
  const [outcome, setOutcome] = useState<string>();
  const issue = (request: () => Promise<KeyWithSecret>) => list.change(async () => setShown(await request()));

  const isSystem = workspace === SYSTEM;
  const ownScopes = me.scopes ?? SCOPES;
  const isOwn = ({ name }: Key): boolean => name === me.name && workspace === me.workspace_id;
  const mayChange = (key: Key): boolean => !isPerson(key) && hasScopes(me, ...(key.scopes ?? SCOPES));

  const create = (field: Field, send: Send): Promise<boolean> | boolean => {
    const [name, read_only] = [field('name').trim(), field('read_only') !== ''];
    const reach = read_only ? 'read' : 'read, change and delete';
    if (isSystem && !confirm(`Make "${name}" an operator key? Its role can ${reach} every workspace.`)) return false;
    const role = isSystem ? 'operator' : (field('role') as Key['role']);
    return issue(() =>
      send((once) => keys.create({ name, role, read_only, scopes: scopesIn(field) }, { ...once, ifNew: true })),
    );
  };
  const rotate = async ({ name }: Key, send: Send): Promise<void> => {
    if (confirm(`Give "${name}" a new secret? The old one works for another hour.`))
      await issue(() => send((once) => keys.rotate(name, {}, once)));
  };
  const revoke = async (key: Key): Promise<void> => {
    const own = isOwn(key) ? ' You are signed in with it.' : '';
    const question = isPerson(key)
      ? `End the sessions of "${shownNameOf(key)}"?${own} Their streams and webhooks end. They can sign in again while their groups allow it.`
      : `Revoke "${key.name}"?${own} Its streams and webhooks end, and its name cannot be used again.`;
    if (confirm(question + (await warningForKey({ client, me }, key))))
      await keys.revoke(key.name, { ifMatch: key.etag });
  };

  return (
    <>
      {!me.read_only && (
        <>
          <InlineForm submit={isSystem ? 'Create operator key' : 'Create key'} onSubmit={create}>
            <Input label="Name" name="name" required placeholder={isSystem ? 'on-call' : 'partner-acme'} />
            {!isSystem && <Select label="Role" name="role" choices={['member', 'admin']} />}
            <label>
              <input type="checkbox" name="read_only" /> Read-only
            </label>
            <Checks legend="Scopes" name="scopes" choices={ownScopes} chosen={ownScopes} />
          </InlineForm>
          <small>{SCOPES_HINT}</small>
        </>
      )}
      {shown && (
        <SecretOnce key={shown.secret} of={shown.name} secret={shown.secret} hide={() => setShown(undefined)} />
      )}
      {editing?.from && (
        <ScopesForm
          key={editing.key}
          client={client}
          me={me}
          from={editing.from}
          isOwn={isOwn(editing.from)}
          close={close}
        />
      )}
      {leaver && (
        <HandOverForm
          key={leaver.name}
          client={client}
          person={leaver}
          onDone={setOutcome}
          close={() => setLeaver(undefined)}
        />
      )}
      {outcome && <p role="status">{outcome}</p>}
      <ListTable
        list={list}
        columns={['Name', 'Role', 'Scopes', 'Created', 'Last used', 'State', 'Actions']}
        empty="No keys yet."
        row={(key) => (
          <tr key={key.name} className={key.revoked_at ? 'manage-gone' : undefined}>
            <th scope="row">{isPerson(key) ? <PersonName person={key} /> : key.name}</th>
            <td>{key.read_only ? `${key.role}, read-only` : key.role}</td>
            <td>{key.scopes?.join(', ') ?? 'all'}</td>
            <td>{dayOf(key.created_at)}</td>
            <td>{lastUse(key.last_used_at)}</td>
            <td>{stateOf(key)}</td>
            <td className="manage-actions">
              {isPerson(key) && !me.read_only && hasScopes(me, 'read') && (
                <button onClick={() => setLeaver(key)}>Hand over</button>
              )}
              {!key.revoked_at && !me.read_only && (
                <>
                  {mayChange(key) && !isSystem && <button onClick={() => edit(key)}>Scopes</button>}
                  {mayChange(key) && <ActionButton action={(send) => rotate(key, send)}>Rotate</ActionButton>}
                  <ActionButton className="danger" action={() => list.change(() => revoke(key))}>
                    {isPerson(key) ? 'End sessions' : 'Revoke'}
                  </ActionButton>
                </>
              )}
            </td>
          </tr>
        )}
      />
    </>
  );
}

export function KeysView(session: Session): ReactNode {
  return (
    <WorkspacePage
      {...session}
      title="Keys"
      className="access"
      system="Operator keys, which reach every workspace"
      content={WorkspaceKeys}
    />
  );
}
