import type { ComponentType, createElement, ReactNode } from 'react';
import { indentJson } from '#protocol/exact-json';

/** Swagger UI brings its own React, which must make every element that it draws. */
interface System {
  React: { createElement: typeof createElement };
  getComponent: (name: string, isConnected?: boolean) => ComponentType<Record<string, unknown>>;
}

/** What is used of the Immutable.js collections in which Swagger UI keeps the routes. */
interface Operation {
  get: (field: 'path' | 'method' | 'specPath') => unknown;
}

interface Tag {
  get: (field: 'operations') => Iterable<Operation>;
}

interface OperationsProps {
  specSelectors: { taggedOperations: () => Iterable<[name: string, Tag]>; url: () => string };
}

/** Replaces the parts of Swagger UI that do not suit the console. */
export function consolePlugin({ React: { createElement: element }, getComponent }: System) {
  const text = (content: ReactNode): ReactNode => element('pre', { className: 'reference-text', tabIndex: 0 }, content);
  /** From 150 rows on, Swagger UI's own list draws only those in sight. A browser's search then misses the rest. */
  function allOperations(props: OperationsProps): ReactNode {
    const [tagView, operationView] = [getComponent('OperationTag'), getComponent('OperationContainer', true)];
    const specUrl = props.specSelectors.url();
    return Array.from(props.specSelectors.taggedOperations(), ([tag, tagObj]) => {
      const rows = Array.from(tagObj.get('operations'), (op, key) =>
        element(operationView, {
          key,
          op,
          tag,
          path: op.get('path'),
          method: op.get('method'),
          specPath: op.get('specPath'),
        }),
      );
      return element(tagView, { ...props, key: tag, tag, tagObj, specUrl }, rows);
    });
  }
  return {
    components: {
      operations: allOperations,
      // The console has its own heading and sign-in, and there is only one server to choose.
      ConsoleLayout: () => element('div', { className: 'swagger-ui' }, element(getComponent('operations', true))),
      authorizeOperationBtn: () => null,
      PlainTextViewer: ({ children }: { children: ReactNode }) => text(children),
      responseBody: ({ content }: { content: unknown }) =>
        typeof content === 'string' &&
        element(
          'div',
          { className: 'reference-reply' },
          element('h5', null, 'Response body'),
          text(indentJson(content)),
        ),
    },
  };
}
