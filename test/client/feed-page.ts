import { createElement } from 'react';
import { createRoot } from 'react-dom/client';
import { Runfeed } from '../../libs/client/src/index.js';
import { useFeed } from '../../libs/client/src/react.js';

function Feed({ client, options }) {
  const { events, state, error } = useFeed(client, { ...options });
  return `${state} [${events.map((event) => event.seq)}] ${error?.code ?? ''}`.trim();
}

const root = createRoot(document.body.appendChild(document.createElement('main')));
Object.assign(globalThis, { Runfeed, show: (props) => root.render(props && createElement(Feed, props)) });
