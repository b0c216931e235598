import { createElement } from 'react';
import { createRoot } from 'react-dom/client';
import { Runfeed } from '../../libs/client/src/index.js';
import { useFeed, useThread } from '../../libs/client/src/react.js';

function Feed({ client, options }) {
  const { events, state, error } = useFeed(client, { ...options });
  return `${state} [${events.map((event) => event.seq)}] ${error?.code ?? ''}`.trim();
}

function Thread({ client, threadId }) {
  const { runs, state } = useThread(client, threadId);
  return `${state} [${runs.map((run) => `${run.status} ${run.text.text}`)}]`;
}

const root = createRoot(document.body.appendChild(document.createElement('main')));
const show = (props) => root.render(props && createElement(props.threadId ? Thread : Feed, props));
Object.assign(globalThis, { Runfeed, show });
