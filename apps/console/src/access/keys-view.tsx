import { useState, type ReactNode } from 'react';
import type { Key, KeyWithSecret } from '#client';
import type { KeyScope } from '#protocol';
import { stoppedByRevoking, warningOf } from '../exports/impact.js';
import { ActionButton } from '../shared/actions.js';
import { serverNow } from '../shared/clock.js';
import { dayOf } from '../shared/format.js';
import { Editor, InlineForm, Input, Select, type Field } from '../shared/forms.js';
import { ListTable, SecretOnce, usePagedList } from '../shared/lists.js';
import { hasScopes, SCOPES } from '../shared/scopes.js';
import { SYSTEM, WorkspacePage } from '../shared/workspace-page.js';
import type { Session } from '../shell/session.js';
import { checkedIn, Checks, lastUse } from './fields.js';
import { HandOverForm, isPerson, PersonName, shownNameOf } from './people.js';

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

/** All scopes are sent as `null`, which is how the API says that a key has no limits. */
function scopesIn(field: Field): KeyScope[] | null {
  const scopes = checkedIn(field, 'scopes', SCOPES);
  if (scopes.length === 0) throw new Error('Choose at least one scope.');
  return scopes.length === SCOPES.length ? null : scopes;
}

function WorkspaceKeys({ client, me, workspace }: Session & { workspace: string }): ReactNode {
  const list = usePagedList<Key>(client, 'keys', { refreshMs: REFRESH_MS });
  const [shown, setShown] = useState<KeyWithSecret>();
  const [edited, setEdited] = useState<Key>();
  const [leaver, setLeaver] = useState<Key>();
  const [outcome, setOutcome] = useState<string>();
  const issue = (path: string, body: () => object): Promise<boolean> =>
    list.change(async () => setShown(await client.request<KeyWithSecret>('POST', path, { body: body() })));

  const isSystem = workspace === SYSTEM;
  const ownScopes = me.scopes ?? SCOPES;
  const isOwn = ({ name }: Key): boolean => name === me.name && workspace === me.workspace_id;
  const mayChange = (key: Key): boolean => !isPerson(key) && hasScopes(me, ...(key.scopes ?? SCOPES));

  const create = (field: Field): Promise<boolean> | boolean => {
    const [name, read_only] = [field('name').trim(), field('read_only') !== ''];
    const reach = read_only ? 'read' : 'read, change and delete';
    if (isSystem && !confirm(`Make "${name}" an operator key? Its role can ${reach} every workspace.`)) return false;
    const role = isSystem ? 'operator' : field('role');
    return issue('/v1/keys', () => ({ name, role, read_only, scopes: scopesIn(field) ?? undefined }));
  };
  const saveScopes = async (key: Key, field: Field): Promise<boolean> => {
    const scopes = scopesIn(field);
    const narrowsOwn = isOwn(key) && !hasScopes({ scopes: scopes ?? undefined }, ...ownScopes);
    if (narrowsOwn && !confirm('You are signed in with this key, and it cannot give itself a scope back. Go on?'))
      return false;
    await client.request('PATCH', `/v1/keys/${key.name}`, { body: { scopes } });
    list.reload();
    return true;
  };
  const rotate = async ({ name }: Key): Promise<void> => {
    if (confirm(`Give "${name}" a new secret? The old one works for another hour.`))
      await issue(`/v1/keys/${name}/rotate`, () => ({}));
  };
  const revoke = async (key: Key): Promise<void> => {
    const segment = encodeURIComponent(key.name);
    const own = isOwn(key) ? ' You are signed in with it.' : '';
    const question = isPerson(key)
      ? `End the sessions of "${shownNameOf(key)}"?${own} Their streams and webhooks end. They can sign in again while their groups allow it.`
      : `Revoke "${key.name}"?${own} Its streams and webhooks end, and its name cannot be used again.`;
    if (confirm(question + warningOf(await stoppedByRevoking(client, segment))))
      await client.request('DELETE', `/v1/keys/${segment}`);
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
      {edited && (
        <Editor
          key={edited.name}
          title={`Scopes of ${edited.name}`}
          submit="Save scopes"
          save={(field) => saveScopes(edited, field)}
          close={() => setEdited(undefined)}
        >
          <Checks legend="Scopes" name="scopes" choices={ownScopes} chosen={edited.scopes ?? SCOPES} autoFocus />
          <small>The change holds at once. Without read, the key's streams end.</small>
        </Editor>
      )}
      {leaver && (
        <HandOverForm
          key={leaver.name}
          client={client}
          person={leaver}
          onDone={(text) => {
            setOutcome(text);
            list.reload();
          }}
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
                  {mayChange(key) && !isSystem && <button onClick={() => setEdited(key)}>Scopes</button>}
                  {mayChange(key) && <ActionButton action={() => rotate(key)}>Rotate</ActionButton>}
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
