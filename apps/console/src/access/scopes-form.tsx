import type { ReactNode } from 'react';
import type { Key } from '#client';
import type { KeyScope } from '#protocol';
import { useDraft } from '../shared/draft.js';
import { Editor, type Field } from '../shared/forms.js';
import { hasScopes, SCOPES } from '../shared/scopes.js';
import type { Session } from '../shell/session.js';
import { checkedIn, Checks } from './fields.js';
import { warningForKey } from './key-impact.js';

/** All scopes are sent as `null`, which is how the API says that a key has no limits. */
export function scopesIn(field: Field): KeyScope[] | null {
  const scopes = checkedIn(field, 'scopes', SCOPES);
  if (scopes.length === 0) throw new Error('Choose at least one scope.');
  return scopes.length === SCOPES.length ? null : scopes;
}

/** Scopes merge one by one, so a key that has them all must list them. */
const withScopes = (key: Key): Key => ({ ...key, scopes: key.scopes ?? SCOPES });

interface Props extends Session {
  from: Key;
  /** Whether the console is signed in with this key. */
  isOwn: boolean;
  close: () => void;
}

export function ScopesForm({ client, me, from, isOwn, close }: Props): ReactNode {
  const { keys } = client.manage;
  const { name } = from;
  const draft = useDraft(withScopes(from), {
    reread: async () => withScopes(await keys.get(name)),
    deedOf: ({ revoked_at }) => `someone has ${revoked_at ? 'revoked' : 'changed'} ${name}`,
  });
  const ownScopes = me.scopes ?? SCOPES;

  const save = async (field: Field): Promise<unknown> => {
    const scopes = scopesIn(field);
    const settings = { scopes: scopes ?? SCOPES };
    const losesRead = hasScopes(draft.base ?? from, 'read') && !hasScopes(settings, 'read');
    if (losesRead) {
      const question = `Take read from "${name}"? Its streams end, and what reads in its name stops until it has read again.`;
      if (!confirm(question + (await warningForKey({ client, me }, from)))) return false;
    }
    const narrowsOwn = isOwn && !hasScopes(settings, ...ownScopes);
    if (narrowsOwn && !confirm('You are signed in with this key, and it cannot give itself a scope back. Go on?'))
      return false;
    return draft.save(settings, (guards) => keys.change(name, { scopes }, guards));
  };

  return (
    // A key's name is never used again, so the form cannot make it anew.
    <Editor
      title={`Scopes of ${name}`}
      submit="Save scopes"
      draft={{ revision: draft.revision }}
      save={save}
      close={close}
    >
      <Checks legend="Scopes" name="scopes" choices={ownScopes} chosen={draft.shown?.scopes ?? SCOPES} autoFocus />
      <small>The change holds at once. Without read, the key's streams, webhooks, consumers and exports stop.</small>
    </Editor>
  );
}
