// People who sign in by single sign-on. They are listed among the keys.
import { useMemo, type ReactNode } from 'react';
import type { Key, Me, Runfeed } from '#client';
import { dayOf, plural } from '../shared/format.js';
import { Editor, Input, type Field } from '../shared/forms.js';
import { useRead } from '../shared/reads.js';
import { Link, viewAddress } from '../shell/navigation.js';

const REFRESH_MS = 60_000;
const NAMES_SHOWN = 3;

export const isPerson = ({ name }: Key): boolean => name.startsWith('sso:');

export const shownNameOf = ({ display_name, email, name }: Key | Me): string => display_name ?? email ?? name;

/** A person can choose their own display name, so the name that Runfeed gave them is always shown too. */
export function PersonName({ person }: { person: Key }): ReactNode {
  const others = [person.email, person.name].filter((name) => name && name !== shownNameOf(person));
  return (
    <>
      {shownNameOf(person)}
      {others.map((name) => (
        <small key={name}>{name}</small>
      ))}
      <small>A person, by single sign-on</small>
    </>
  );
}

export function LapseBanner({ client, workspace }: { client: Runfeed; workspace: string }): ReactNode {
  const { keys } = useMemo(() => client.in(workspace).manage, [client, workspace]);
  const { value: items = [] } = useRead(keys.list, [], { query: { lapsing: true }, refreshMs: REFRESH_MS });
  const [first] = items.flatMap(({ lapses_at }) => lapses_at ?? []).toSorted();
  if (!first) return null;
  return (
    <section className="banner" aria-label="Lapsing access">
      <p>
        <strong>Webhooks, consumers or exports will stop from {dayOf(first)}</strong>, as their owners have not signed
        in: {items.slice(0, NAMES_SHOWN).map(shownNameOf).join(', ')}
        {items.length > NAMES_SHOWN && ', …'}
      </p>
      <Link to={{ ...viewAddress('keys'), workspace }}>Hand them over</Link>
    </section>
  );
}

interface HandOverProps {
  client: Runfeed;
  person: Key;
  onDone: (outcome: string) => void;
  close: () => void;
}

export function HandOverForm({ client, person, onDone, close }: HandOverProps): ReactNode {
  const save = async (field: Field): Promise<void> => {
    const to = field('to').trim();
    const { webhooks, consumers, exports } = await client.manage.keys.handOver(person.name, { to });
    onDone(
      `${to} got ${plural(webhooks, 'webhook')}, ${plural(consumers, 'consumer')} and ${plural(exports, 'export')}.`,
    );
  };
  return (
    <Editor title={`Hand over from ${shownNameOf(person)}`} submit="Hand over" save={save} close={close}>
      <Input
        label="To the key"
        name="to"
        required
        autoFocus
        hint={`It needs the role ${person.role}. Their webhooks, consumers and exports go on as this key, to the same places.`}
      />
    </Editor>
  );
}
