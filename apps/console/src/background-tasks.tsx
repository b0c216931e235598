import type { ReactNode } from 'react';
import type { Job } from '#protocol';
import { ActionButton } from './shared/actions.js';
import { formatTime } from './shared/format.js';
import { ListTable, useList } from './shared/lists.js';
import { WorkspacePage } from './shared/workspace-page.js';
import { Link } from './shell/navigation.js';
import type { Session } from './shell/session.js';

const REFRESH_MS = 2000;

function WorkspaceTasks({ client, me }: Session): ReactNode {
  const list = useList(client.manage.jobs.list, [], { refreshMs: REFRESH_MS });
  const retry = ({ id }: Job) => list.change(() => client.manage.jobs.retry(id));
  return (
    <ListTable
      list={list}
      columns={['Kind', 'State', 'Attempts', 'Created', 'Run', 'Error', 'Actions']}
      empty="No task is waiting, and none has failed."
      row={(job) => (
        <tr key={job.id}>
          <th scope="row">{job.kind}</th>
          <td className={job.state === 'dead' ? 'error' : undefined}>{job.state}</td>
          <td>{job.attempts}</td>
          <td>{formatTime(job.created_at)}</td>
          <td>
            {job.run_id && (
              <Link to={{ view: 'ops', run: `${job.workspace_id}/${job.run_id}` }} title={job.run_id}>
                …{job.run_id.slice(-12)}
              </Link>
            )}
          </td>
          <td className="manage-prose">{job.error}</td>
          <td className="manage-actions">
            {job.attempts > 0 && !me.read_only && <ActionButton action={() => retry(job)}>Retry</ActionButton>}
          </td>
        </tr>
      )}
    />
  );
}

export function BackgroundTasksView(session: Session): ReactNode {
  return (
    <WorkspacePage {...session} title="Background tasks" system="The deployment's own tasks" content={WorkspaceTasks} />
  );
}
