import type { ReactNode } from 'react';
import type { Alert } from '#protocol';
import { ActionButton } from '../shared/actions.js';
import { describeFilter } from '../shared/filter-fields.js';
import { formatTime, NONE, plural } from '../shared/format.js';
import { useEditing } from '../shared/forms.js';
import { spellSeconds } from '../shared/lengths.js';
import { ListTable, useList } from '../shared/lists.js';
import { WorkspacePage } from '../shared/workspace-page.js';
import { changesTo, Link } from '../shell/navigation.js';
import type { Session } from '../shell/session.js';
import { AlertForm } from './alert-form.js';
import { isFiring } from './firing-banner.js';
import { directionOf, METRICS, thresholdOf } from './metrics.js';

const REFRESH_MS = 2000;

/** An alert that cannot be judged is not known to be well. */
function stateOf(alert: Alert): [label: string, tone: string] {
  if (isFiring(alert)) return ['Firing', 'error'];
  return alert.note !== null || alert.evaluated_at === null ? ['Not judged', 'manage-gone'] : ['OK', 'success'];
}

function AlertRow({ alert, children }: { alert: Alert; children: ReactNode }): ReactNode {
  const { name, filter, metric, value, note, min_count, changed_at, evaluated_at, url } = alert;
  const [label, tone] = stateOf(alert);
  return (
    <tr>
      <th scope="row" className="manage-prose">
        {name}
        <small>{describeFilter(filter, 'All runs')}</small>
      </th>
      <td className="alert-state">
        <span className={`status ${tone}`}>{label}</span>
        {changed_at && (
          <small title={changed_at}>
            {isFiring(alert) ? 'Since' : 'Resolved'} {formatTime(changed_at)}
          </small>
        )}
        <small>{note}</small>
      </td>
      <td>
        {value === null ? NONE : METRICS[metric].format(value)}
        {evaluated_at && <small title={evaluated_at}>At {formatTime(evaluated_at)}</small>}
      </td>
      <td>
        {METRICS[metric].title} {directionOf(alert)} {thresholdOf(alert)}
        <small>
          Over {spellSeconds(alert.window_seconds)}
          {!!min_count && `, with at least ${plural(min_count, 'run')}`}
        </small>
      </td>
      <td className="manage-actions">
        <Link to={changesTo(url)}>Runs</Link>
        {children}
      </td>
    </tr>
  );
}

function WorkspaceAlerts({ client, me }: Session): ReactNode {
  // All are read, since those that fire come first.
  const list = useList(client.manage.alerts.list, [], { pageSize: Infinity, refreshMs: REFRESH_MS });
  const { editing, edit, close } = useEditing<Alert>();
  const remove = async ({ name, etag }: Alert): Promise<void> => {
    if (!confirm(`Delete the alert ${name}? No one is told of its condition any more.`)) return;
    const isDeleted = await list.change(() => client.manage.alerts.delete(name, { ifMatch: etag }));
    if (isDeleted && editing?.from?.name === name) close();
  };

  return (
    <>
      <p>
        An alert writes <code>alert.fired</code> and <code>alert.resolved</code> to the feed. An admin's webhook with
        the type <code>alert.*</code> carries them to Slack or a pager.
      </p>
      {!me.read_only && <button onClick={() => edit()}>New alert</button>}
      {editing && <AlertForm key={editing.key} client={client} from={editing.from} close={close} />}
      <ListTable
        list={{ ...list, items: list.items.toSorted((a, b) => Number(isFiring(b)) - Number(isFiring(a))) }}
        columns={['Alert', 'State', 'Value', 'Fires on', 'Actions']}
        empty="No alerts yet."
        row={(alert) => (
          <AlertRow key={alert.name} alert={alert}>
            {!me.read_only && (
              <>
                <button onClick={() => edit(alert)}>Edit</button>
                <ActionButton className="danger" action={() => remove(alert)}>
                  Delete
                </ActionButton>
              </>
            )}
          </AlertRow>
        )}
      />
    </>
  );
}

export function AlertsView(session: Session): ReactNode {
  return <WorkspacePage {...session} title="Alerts" className="queries alerts" content={WorkspaceAlerts} />;
}
