import type { ReactNode } from 'react';
import type { Runfeed } from '#client';
import type { Connection } from '#protocol';
import { stoppedByRemoving, warningOf } from '../exports/impact.js';
import type { Send } from '../shared/changes.js';
import { useDraft } from '../shared/draft.js';
import { Editor, Input, type Field } from '../shared/forms.js';
import type { PagedList } from '../shared/lists.js';
import type { Session } from '../shell/session.js';
import { AllowList } from './allow-list.js';

const targetOf = (field: Field) => ({ url: field('url').trim(), allow_superuser: !!field('allow_superuser') });

function TargetFields({ isNew }: { isNew: boolean }): ReactNode {
  return (
    <>
      <Input
        label={isNew ? 'URL' : 'New URL'}
        name="url"
        type="password"
        autoComplete="new-password"
        autoFocus={!isNew}
        required
        placeholder="postgres://…"
      />
      <label className="query-check">
        <input type="checkbox" name="allow_superuser" /> Allow a superuser
      </label>
    </>
  );
}

function ConnectionForm({ client, from, close }: { client: Runfeed; from: Connection; close: () => void }): ReactNode {
  const { connections } = client.manage;
  const { name } = from;
  const draft = useDraft(from, {
    reread: () => connections.get(name),
    deedOf: () => 'someone has given it another URL',
  });
  const save = (field: Field) => draft.save({}, (guards) => connections.change(name, targetOf(field), guards));
  return (
    <Editor
      title={`Change ${name}`}
      submit="Save"
      unstored={<TargetFields isNew={false} />}
      save={save}
      close={close}
    />
  );
}

export function Connections({ client, me, list }: Session & { list: PagedList<Connection> }): ReactNode {
  const { connections } = client.manage;
  const add = (field: Field, send: Send) =>
    send((once) => connections.create({ name: field('name').trim(), ...targetOf(field) }, { ...once, ifNew: true }));
  const remove = async ({ name, etag }: Connection): Promise<void> => {
    const warning = warningOf(await stoppedByRemoving(client, name));
    if (confirm(`Remove the connection ${name}? Older versions of queries that read it stop working.${warning}`))
      await connections.delete(name, { ifMatch: etag });
  };
  return (
    <AllowList
      me={me}
      title="Connections"
      column="Name"
      list={list}
      nameOf={({ name }) => name}
      noteOf={({ superuser }) => superuser && "A superuser: admins can read that server's files."}
      fields={
        <>
          <Input label="Name" name="name" required placeholder="shop" />
          <TargetFields isNew />
        </>
      }
      submit="Add connection"
      add={add}
      editor={(connection, close) => <ConnectionForm client={client} from={connection} close={close} />}
      remove={remove}
    />
  );
}
