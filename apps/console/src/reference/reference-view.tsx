import { useEffect, useState, type ReactNode } from 'react';
import type { Me, Runfeed } from '#client';
import { parametersOf, shapesOf, type Document, type Field, type Operation } from './openapi.js';
import './reference.css';

function Fields({ title, shapes }: { title: string; shapes: Field[][] }): ReactNode {
  return shapes.map((fields, index) => (
    <div key={index}>
      <h2>{index === 0 ? title : 'or'}</h2>
      <dl>
        {fields.map(({ name, type, required, description }) => (
          <div key={name}>
            <dt>{required ? name : `${name}?`}</dt>
            <dd>
              <span>{type}</span> {description}
            </dd>
          </div>
        ))}
      </dl>
    </div>
  ));
}

function Route(props: { document: Document; method: string; path: string; operation: Operation }): ReactNode {
  const { document, method, path, operation } = props;
  const [status, reply] = Object.entries(operation.responses)[0] ?? [];
  return (
    <details>
      <summary>
        <code>
          <b>{method.toUpperCase()}</b> {path}
        </code>
        <span>{operation.summary}</span>
      </summary>
      <Fields title="Parameters" shapes={[parametersOf(operation)]} />
      <Fields title="Body" shapes={shapesOf(document, operation.requestBody)} />
      <p>
        <b>{status}</b> {reply?.description}
      </p>
      <Fields title="Reply" shapes={shapesOf(document, reply)} />
    </details>
  );
}

/** Drawn from `/openapi.json`, so it cannot drift from the server that it is served by. */
export function ReferenceView({ client }: { client: Runfeed; me: Me }): ReactNode {
  const [document, setDocument] = useState<Document>();
  const [error, setError] = useState<string>();
  useEffect(() => {
    client.request<Document>('GET', '/openapi.json').then(setDocument, (cause: unknown) => setError(String(cause)));
  }, [client]);

  return (
    <section className="page reference">
      <h1>API reference</h1>
      <p>
        Send a key in <code>X-API-Key</code> or as a bearer token. Errors are <code>application/problem+json</code>,
        with a stable <code>code</code>. This page shows <a href="/openapi.json">openapi.json</a>.
      </p>
      {error && <p role="alert">{error}</p>}
      {document &&
        Object.entries(document.paths).flatMap(([path, methods]) =>
          Object.entries(methods).map(([method, operation]) => (
            <Route key={method + path} document={document} method={method} path={path} operation={operation} />
          )),
        )}
    </section>
  );
}
