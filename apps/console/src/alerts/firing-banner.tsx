import { useMemo, type ReactNode } from 'react';
import type { Runfeed } from '#client';
import type { Alert } from '#protocol';
import { plural } from '../shared/format.js';
import { useRead } from '../shared/reads.js';
import { Link, useParams, viewAddress } from '../shell/navigation.js';
import type { Session } from '../shell/session.js';
import './alerts.css';

const REFRESH_MS = 15_000;
const NAMES_SHOWN = 3;

export const isFiring = ({ state }: Alert): boolean => state === 'firing';

function Firing({ client, workspace }: { client: Runfeed; workspace: string | undefined }): ReactNode {
  const scoped = useMemo(() => client.in(workspace), [client, workspace]);
  const { value: items = [] } = useRead(scoped.manage.alerts.list, [], { refreshMs: REFRESH_MS });
  const names = items.filter(isFiring).map(({ name }) => name);
  if (names.length === 0) return null;
  return (
    <section className="banner alerts-firing" aria-label="Firing alerts">
      <p>
        <strong>{plural(names.length, 'alert')} firing:</strong> {names.slice(0, NAMES_SHOWN).join(', ')}
        {names.length > NAMES_SHOWN && ', …'}
      </p>
      <Link to={{ ...viewAddress('alerts'), workspace: workspace ?? '' }}>Show alerts</Link>
    </section>
  );
}

/** An operator belongs to no tenant, and so is told only of the workspace that the address names. */
export function FiringBanner({ client, me }: Session): ReactNode {
  const params = useParams();
  const isOperator = me.role === 'operator';
  const workspace = (isOperator && (params.get('in') || params.get('workspace'))) || undefined;
  return (
    <div aria-live="polite">
      {(!isOperator || workspace) && <Firing key={workspace} client={client} workspace={workspace} />}
    </div>
  );
}
