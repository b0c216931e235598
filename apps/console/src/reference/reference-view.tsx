import { useEffect, useRef, useState, type ReactNode } from 'react';
import { useLoaded } from '../shared/reads.js';
import { Alert } from '../shared/status.js';
import type { Session } from '../shell/session.js';

/** Drawn from `/openapi.json`, so it cannot drift from the server that it is served by. */
export function ReferenceView({ client, me }: Session): ReactNode {
  const host = useRef<HTMLDivElement>(null);
  const [outcome, setOutcome] = useState<'shown' | 'failed'>();
  const load = (_client: unknown, signal: AbortSignal) => client.request<object>('GET', '/openapi.json', { signal });
  const { value: spec, error } = useLoaded(client, ['openapi'], load, { isFixed: true });

  useEffect(() => {
    if (!spec) return undefined;
    const abort = new AbortController();
    const { signal } = abort;
    // Swagger UI is several times the size of the console, so only this view loads it. A browser may never repeat an
    // import that has failed, so this one waits until the server has answered.
    import('./swagger.js')
      .then(({ showSwagger }) => host.current && showSwagger(host.current, spec, signal))
      .then(
        () => setOutcome('shown'),
        () => signal.aborted || setOutcome('failed'),
      );
    return () => abort.abort();
  }, [spec]);

  return (
    <section className="page reference">
      <h1>API reference</h1>
      <p>
        Send a key in <code>X-API-Key</code> or as a bearer token. Errors are <code>application/problem+json</code>,
        with a stable <code>code</code>. This page shows <a href="/openapi.json">openapi.json</a>.
      </p>
      <p>
        A call that you try here is real, and is made as <strong>{me.name}</strong>.
      </p>
      {!outcome && <p role="status">Loading the reference…</p>}
      <Alert error={error} />
      {outcome === 'failed' && <Alert error="The reference could not be loaded. Reload the page to try again." />}
      <div ref={host} />
    </section>
  );
}
