import { createElement, StrictMode } from 'react';
import { createRoot } from 'react-dom/client';
import { Runfeed } from '#client';
import { useFeed, useRun, useRuns, useThread } from '#client/react';

function Feed({ client, options }) {
  const { events, state, error } = useFeed(client, { ...options });
  return `${state} [${events.map((event) => event.seq)}] ${error?.code ?? ''}`.trim();
}

function Thread({ client, threadId }) {
  const { runs, state } = useThread(client, threadId);
  return `${state} [${runs.map((run) => `${run.status} ${run.text.text}`)}]`;
}

const HOOKS = { useFeed, useRun, useRuns, useThread };

function Hook({ client, hook, argument, name }) {
  globalThis.shown[name] = HOOKS[hook](client, argument);
  return null;
}

/** Mounts a hook for each entry of `{name: [hook, argument]}`, and keeps what each last gave in `shown`. */
function mount(client, hooks) {
  const all = Object.entries(hooks).map(([name, [hook, argument]]) =>
    createElement(Hook, { key: name, client, hook, argument, name }),
  );
  root.render(createElement(StrictMode, null, all));
}

const root = createRoot(document.body.appendChild(document.createElement('main')));
const show = (props) => root.render(props && createElement(props.threadId ? Thread : Feed, props));
Object.assign(globalThis, { Runfeed, show, mount, shown: {} });
