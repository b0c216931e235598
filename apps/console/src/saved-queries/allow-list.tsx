import { Fragment, type ReactNode } from 'react';
import { ActionButton } from '../shared/actions.js';
import type { Send } from '../shared/changes.js';
import { InlineForm, useEditing, type Field } from '../shared/forms.js';
import { ListTable, type PagedList } from '../shared/lists.js';
import type { Session } from '../shell/session.js';

interface AllowListProps<Item> extends Pick<Session, 'me'> {
  title: string;
  column: string;
  list: PagedList<Item>;
  nameOf: (item: Item) => string;
  noteOf?: (item: Item) => ReactNode;
  /** The fields that add an item. */
  fields: ReactNode;
  submit: string;
  add: (field: Field, send: Send) => Promise<unknown>;
  /** The form that changes an item. */
  editor: (item: Item, close: () => void) => ReactNode;
  remove: (item: Item) => Promise<unknown>;
}

/** A list that admins read, and only an operator changes. */
export function AllowList<Item>(props: AllowListProps<Item>): ReactNode {
  const { me, title, column, list, nameOf, noteOf, fields, submit, add, editor, remove } = props;
  const { editing, edit, close } = useEditing<Item>();
  const mayChange = me.role === 'operator' && !me.read_only;
  return (
    <section className="allow-list" aria-label={title}>
      <h2>{title}</h2>
      <ListTable
        list={list}
        columns={mayChange ? [column, 'Actions'] : [column]}
        empty="None yet."
        row={(item) => (
          <tr key={nameOf(item)}>
            <th scope="row" className="manage-prose">
              {nameOf(item)}
              <small>{noteOf?.(item)}</small>
            </th>
            {mayChange && (
              <td className="manage-actions">
                <button onClick={() => edit(item)}>Change</button>
                <ActionButton className="danger" action={() => list.change(() => remove(item))}>
                  Remove
                </ActionButton>
              </td>
            )}
          </tr>
        )}
      />
      {!mayChange ? (
        <small>An operator changes these.</small>
      ) : (
        <InlineForm submit={submit} onSubmit={(field, send) => list.change(() => add(field, send))}>
          {fields}
        </InlineForm>
      )}
      {editing?.from && <Fragment key={editing.key}>{editor(editing.from, close)}</Fragment>}
    </section>
  );
}
