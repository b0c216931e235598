import { memo, useEffect, useRef, useState, type ReactNode } from 'react';
import type { Run, Runfeed } from '#client';
import { formatCount, formatDuration, messageOf, titleOf } from '../format.js';
import { navigate } from '../shell/location.js';

function factsOf(run: Run): [string, string | number | undefined][] {
  return [
    ['Code', run.code],
    ['Started', new Date(run.started_at).toLocaleString()],
    ['Duration', formatDuration(run.duration_ms)],
    ['Rows', formatCount(run.rows)],
    ['Workspace', run.workspace_id],
    ['Key', run.key_name],
    ['Source', run.source],
    ['Kind', run.kind],
    ['Query', run.query],
    ['Version', run.version],
    ['Connection', run.connection_name],
    ['Thread', run.thread_id],
    ['Visible to', run.visible_to.join(', ') || 'admins only'],
    ['Id', run.id],
    ...Object.entries(run.labels ?? {}).map(([label, value]): [string, string] => [`Label ${label}`, value]),
  ];
}

/** `address` is `<workspace>/<id>`, as an operator must name the workspace. */
export const RunDetail = memo(function RunDetail({ client, address }: { client: Runfeed; address: string }): ReactNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const [run, setRun] = useState<Run>();
  const [error, setError] = useState<string>();

  useEffect(() => {
    dialog.current?.showModal();
    const [workspace, id] = address.split('/');
    if (workspace && id)
      client
        .in(workspace)
        .run(id)
        .then(setRun, (refusal: unknown) => setError(messageOf(refusal)));
    else setError('This link is incomplete. Its run must read <workspace>/<id>.');
  }, [client, address]);

  return (
    <dialog
      ref={dialog}
      className="detail"
      aria-label="Run detail"
      closedby="any"
      onClose={() => navigate({ run: '' })}
    >
      <header>
        <h2>{run ? titleOf(run) : 'Run'}</h2>
        <button onClick={() => dialog.current?.close()}>Close</button>
      </header>
      {error && (
        <p role="alert" className="alert">
          {error}
        </p>
      )}
      {run && (
        <>
          <p className={`status ${run.status}`}>{run.status}</p>
          {run.error && <pre className="alert">{run.error}</pre>}
          <dl>
            {factsOf(run).map(
              ([term, value]) =>
                value !== undefined && (
                  <div key={term}>
                    <dt>{term}</dt>
                    <dd>{value}</dd>
                  </div>
                ),
            )}
          </dl>
          <details>
            <summary>JSON</summary>
            <pre>{JSON.stringify(run, null, 2)}</pre>
          </details>
        </>
      )}
    </dialog>
  );
});
