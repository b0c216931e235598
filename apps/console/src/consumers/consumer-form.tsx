import type { ReactNode } from 'react';
import type { Consumer } from '#protocol';
import { afterSeqIn, MaxAttemptsField, maxAttemptsIn, StartFields } from '../cursors/cursor-parts.js';
import { isKeyFault } from '../cursors/cursor.js';
import { useDraft } from '../shared/draft.js';
import { FilterFields, filterIn } from '../shared/filter-fields.js';
import { Editor, Input, type Field } from '../shared/forms.js';
import { SYSTEM } from '../shared/workspace-page.js';
import { actorOf, type Session } from '../shell/session.js';

const LABELS = { key_name: 'key', max_attempts: 'attempts at most' };

interface Props extends Session {
  /** The consumer to change. Without it, the form makes one. */
  from?: Consumer;
  close: () => void;
}

export function ConsumerForm({ client, me, from, close }: Props): ReactNode {
  const { consumers } = client.manage;
  const draft = useDraft(from, { reread: ({ name }) => consumers.get(name), labels: LABELS });
  const { base, shown } = draft;
  const key = base && isKeyFault(base.state) ? '' : (base?.key_name ?? actorOf(me));
  const save = async (field: Field): Promise<unknown> => {
    const name = base?.name ?? field('name').trim();
    const typed = me.role === 'member' ? me.name : field('key_name').trim();
    const [filter, max_attempts] = [filterIn(field, shown?.filter), maxAttemptsIn(field)];
    if (typed === '') throw new Error('Name the key that is to take it over.');
    if (base && typed !== key) {
      const loss = `${base.key_name} can no longer pull from it, and it gets what ${typed} may see.`;
      if (!confirm(`Give ${name} to the key ${typed}? ${loss}`)) return false;
    }
    // With no key named, the server gives a consumer whose key has just stopped to the admin, who sees more. Only an
    // operator's key is left out, since no one else can name it.
    const key_name = typed === key && typed.startsWith(`${SYSTEM}/`) ? undefined : typed;
    return draft.save({ filter, max_attempts, key_name: typed }, (guards) =>
      consumers.save(name, { filter, max_attempts, key_name, after_seq: afterSeqIn(field) }, guards),
    );
  };

  return (
    <Editor
      title={base ? `Edit ${base.name}` : 'New consumer'}
      submit="Save consumer"
      draft={draft}
      save={save}
      close={close}
    >
      <div className="query-fields">
        {!base && (
          <Input
            label="Consumer name"
            name="name"
            required
            autoFocus
            defaultValue={shown?.name}
            placeholder="billing"
          />
        )}
        {!base && <StartFields />}
        <MaxAttemptsField from={shown} autoFocus={!!base} />
        {me.role !== 'member' && (
          <Input
            label="Pulled by the key"
            name="key_name"
            required
            defaultValue={!shown || shown.key_name === base?.key_name ? key : shown.key_name}
            hint="It is given what this key may see."
          />
        )}
      </div>
      <FilterFields from={shown?.filter} />
      {base && (
        <small>
          A change keeps its cursor and ends an open lease. A new filter applies from the cursor on, so what it leaves
          out is skipped.
        </small>
      )}
    </Editor>
  );
}
