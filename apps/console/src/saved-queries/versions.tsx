import type { ReactNode } from 'react';
import type { SavedQuery, VersionAccess } from '#protocol';
import { warningOf } from '../exports/impact.js';
import { ActionButton } from '../shared/actions.js';
import { dayOf } from '../shared/format.js';
import { ListTable, useList } from '../shared/lists.js';
import { useRead } from '../shared/reads.js';
import type { Session } from '../shell/session.js';

type Props = Session & { query: SavedQuery };

/** Tells an admin what members miss because the query's tables have been altered. */
export function ColumnChanges({ client, query }: Omit<Props, 'me'>): ReactNode {
  const { name, version } = query;
  const { value, error } = useRead(client.manage.queries.columns, [name], { query: { version } });
  const { withheld = [], changed = [] } = value ?? {};
  if (error) return <small>Its columns could not be checked. {error}</small>;
  if (withheld.length + changed.length === 0) return null;
  return (
    <p className="manage-error" role="status">
      {changed.length > 0 && `Members cannot run it, since these columns have changed: ${changed.join(', ')}. `}
      {withheld.length > 0 && `Members are not given these new columns: ${withheld.join(', ')}. `}
      Save a new version to accept them, and mask those that members must not see.
    </p>
  );
}

const stateOf = ({ access, closed }: SavedQuery): string =>
  closed ? 'Closed' : access === 'kept_open' ? 'Kept open' : 'Open';

/** Keeping a version open is offered only once the rule has closed it, so that its reason is in view. */
function nextAccess({ access, closed }: SavedQuery): VersionAccess {
  if (access === 'retired') return 'auto';
  return closed ? 'kept_open' : 'retired';
}

const LABELS: Record<VersionAccess, string> = { auto: 'Reopen', kept_open: 'Keep open', retired: 'Retire' };

export function Versions({ client, me, query }: Props): ReactNode {
  const { name } = query;
  const { queries } = client.manage;
  const list = useList(queries.versions, [name], { revision: query.version });
  const change = async ({ version, closed, etag }: SavedQuery, access: VersionAccess): Promise<void> => {
    if (access === 'kept_open' && !confirm(`Let members run version ${version} of ${name}? ${closed}`)) return;
    if (access === 'retired') {
      const warning = warningOf((await queries.versionImpact(name, version)).exports);
      if (!confirm(`Close version ${version} of ${name} to members?${warning}`)) return;
    }
    await queries.changeVersion(name, version, { access }, { ifMatch: etag });
  };
  return (
    <section className="allow-list" aria-label="Versions">
      <h2>Versions</h2>
      <ListTable
        list={list}
        columns={['Version', 'For members', ...(me.read_only ? [] : ['Actions'])]}
        row={(each) => (
          <tr key={each.version}>
            <th scope="row" className="manage-prose">
              {each.version}
              <small>
                {each.created_by}, {dayOf(each.created_at)}
              </small>
            </th>
            <td className="manage-prose">
              {stateOf(each)}
              <small>{each.closed}</small>
            </td>
            {!me.read_only && (
              <td className="manage-actions">
                <ActionButton action={() => list.change(() => change(each, nextAccess(each)))}>
                  {LABELS[nextAccess(each)]}
                </ActionButton>
              </td>
            )}
          </tr>
        )}
      />
    </section>
  );
}
