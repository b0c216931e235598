import { use, type ReactNode } from 'react';
import { splitFilter } from '#client';
import type { Ability } from '#protocol';
import { formatCount } from '../shared/format.js';
import { InlineForm, Input, type Field } from '../shared/forms.js';
import { ListTable, useList } from '../shared/lists.js';
import { hasScopes } from '../shared/scopes.js';
import { SYSTEM, WorkspacePage } from '../shared/workspace-page.js';
import type { Session } from '../shell/session.js';
import { checkedIn, Checks } from './fields.js';
import { StartPreview } from './preview.js';

const ABILITIES: Ability[] = ['cancel', 'signal'];

function WorkspaceStreams({ client, me, workspace }: Session & { workspace: string }): ReactNode {
  const list = useList(client.manage.streams.list, [], { refreshMs: 2000 });
  const start = use(StartPreview);
  const preview = (field: Field): Promise<boolean> => {
    const groups = splitFilter(field('groups')).flatMap((group) => group.trim() || []);
    return list.change(async () =>
      start?.(client, field('subject').trim(), groups, checkedIn(field, 'can', ABILITIES)),
    );
  };

  return (
    <>
      {workspace !== SYSTEM && (
        <>
          <h2>What would this subject see?</h2>
          {hasScopes(me, 'read', 'tokens') ? (
            <InlineForm submit="Preview" onSubmit={preview}>
              <Input label="Subject" name="subject" required placeholder="user-42" />
              <Input label="Groups" name="groups" placeholder="team-a, team-b" />
              {!me.read_only && hasScopes(me, 'write') && (
                <Checks legend="Can" name="can" choices={ABILITIES} chosen={[]} />
              )}
            </InlineForm>
          ) : (
            <p>A preview needs a key that also has the scopes read and tokens.</p>
          )}
        </>
      )}
      <h2>Who is connected</h2>
      <ListTable
        list={list}
        columns={['Key', 'Sees', 'Streams']}
        empty="No stream is open."
        row={({ key, subject, count }) => (
          <tr key={JSON.stringify([key, subject])}>
            <th scope="row">{key}</th>
            <td className="manage-prose">{subject ?? <em>Everything</em>}</td>
            <td>{formatCount(count)}</td>
          </tr>
        )}
      />
    </>
  );
}

export function StreamsView(session: Session): ReactNode {
  return (
    <WorkspacePage
      {...session}
      title="Streams"
      className="access"
      system="The streams of operators"
      content={WorkspaceStreams}
    />
  );
}
