import { useState, type ReactNode } from 'react';
import type { Run, Runfeed } from '#client';
import { isFilter } from '../runs/filters.js';
import { addressOf, covering, rangeIn } from '../runs/range.js';
import { runAddress } from '../runs/run-rows.js';
import { titleOf } from '../shared/format.js';
import { Alert, RunDuration } from '../shared/status.js';
import { Link, useParams, type Changes } from '../shell/navigation.js';
import { useFamily, type Family } from './family.js';
import { Attempt, Progress, RunStatus } from './progress.js';

const SIZES = [50, 200, 1000] as const;

function Member({ run, title, isShown }: { run: Run; title?: string; isShown?: boolean }): ReactNode {
  const name = <bdi>{title ?? titleOf(run)}</bdi>;
  return (
    <div className="member" aria-current={isShown}>
      <RunStatus run={run} />
      <span className="member-about">
        {isShown ? <strong>{name}</strong> : <Link to={runAddress(run)}>{name}</Link>}
        {!title && <Attempt run={run} />}
        {run.status === 'running' && <Progress run={run} />}
        {run.status === 'error' && <bdi className="error">{run.code ?? run.error}</bdi>}
      </span>
      <small>
        <RunDuration run={run} />
      </small>
    </div>
  );
}

function Branch({ family, id }: { family: Family; id: string }): ReactNode {
  const runs = family.children.get(id);
  return (
    runs && (
      <ul>
        {runs.map((run) => (
          <li key={run.id}>
            <Member run={run} />
            <Branch family={family} id={run.id} />
          </li>
        ))}
      </ul>
    )
  );
}

function Part({ title, children }: { title: string; children: ReactNode }): ReactNode {
  return (
    <section className="family" aria-label={title}>
      <h3>{title}</h3>
      {children}
    </section>
  );
}

/** The board's other filters are dropped, since a child need not pass them. */
function childrenAddress(run: Run, params: URLSearchParams): Changes {
  const cleared = Object.fromEntries([...params.keys()].filter(isFilter).map((name) => [name, '']));
  const range = addressOf(covering(rangeIn(params), run.started_at));
  return { ...cleared, ...range, view: 'ops', parent_run_id: run.id, run: '' };
}

/** Shows a run's parent, attempts and descendants, each with a link to its own detail. */
export function FamilyView({ client, run }: { client: Runfeed; run: Run }): ReactNode {
  const [size, setSize] = useState<number>(SIZES[0]);
  const { value: family, error } = useFamily(client, run, size);
  const params = useParams();
  if (!family) return <Alert error={error} />;
  const { parent, attempts, children, cutBy } = family;
  const larger = cutBy === 'size' ? SIZES.find((each) => each > size) : undefined;
  return (
    <>
      <Alert error={error} />
      {parent && (
        <Part title="Parent">
          {parent.run ? <Member run={parent.run} /> : <p>{parent.id} is no longer kept, or is not yours to see.</p>}
        </Part>
      )}
      {attempts.length > 0 && (
        <Part title="Attempts">
          <ul>
            {attempts.map((each) => (
              <li key={each.id}>
                <Member
                  run={each.id === run.id ? run : each}
                  title={`Attempt ${each.attempt ?? 1}`}
                  isShown={each.id === run.id}
                />
              </li>
            ))}
          </ul>
        </Part>
      )}
      {(children.size > 0 || cutBy) && (
        <Part title="Children">
          <Branch family={family} id={run.id} />
          {cutBy && (
            <p className="control-buttons">
              <small>There are more. Open a child to see below it.</small>
              {larger && <button onClick={() => setSize(larger)}>Show more</button>}
              <Link to={childrenAddress(run, params)}>List all its children</Link>
            </p>
          )}
        </Part>
      )}
    </>
  );
}
