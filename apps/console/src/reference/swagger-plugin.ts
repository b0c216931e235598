import type { ComponentType, createElement, ReactNode } from 'react';
import { indentJson } from '#protocol/exact-json';

/** Swagger UI brings its own React, which must make every element that it draws. */
interface System {
  React: { createElement: typeof createElement };
  getComponent: (name: string, isConnected?: boolean) => ComponentType;
}

/** Replaces the parts of Swagger UI that do not suit the console. */
export function consolePlugin({ React: { createElement: element }, getComponent }: System) {
  const text = (content: ReactNode): ReactNode => element('pre', { className: 'reference-text', tabIndex: 0 }, content);
  return {
    components: {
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
