// Who sees what, restated from the API's documentation. It shares no code with the product, so the two can disagree.

const FIELDS = {
  type: (event) => event.type,
  name: (event) => event.name,
  source: (event) => event.source,
  kind: (event) => event.kind,
  query: (event) => event.query,
  connection: (event) => event.connection_name,
  status: (event) => event.entry?.status,
  key: (event) => event.entry?.key_name,
  run_id: (event) => event.run_id,
  thread_id: (event) => event.thread_id,
};

export function isAudit(event) {
  return /^(workspace|key|tokens|subject|event|webhook|connection|saved_query|export)\./.test(event.type);
}

/** `key` is `{name, role, workspace_id}`. */
export function maySee(key, event) {
  if (key.role === 'operator') return true;
  if (event.workspace_id !== key.workspace_id) return false;
  if (key.role === 'admin') return true;
  return !isAudit(event) && (event.visible_to.includes('*') || event.visible_to.includes(key.name));
}

/** `filter` maps filter names to arrays of values, and may hold `include_unthreaded: true`. */
export function matches(filter, event) {
  if (isAudit(event) && !filter.type) return false;
  return Object.entries(FIELDS).every(([name, read]) => {
    if (!filter[name]) return true;
    const actual = read(event);
    if (actual === undefined) return name === 'thread_id' && filter.include_unthreaded === true;
    const takesPrefix = name === 'type' || name === 'name';
    return filter[name].some((value) =>
      takesPrefix && value.endsWith('*') ? actual.startsWith(value.slice(0, -1)) : actual === value,
    );
  });
}

/** What `key` must be given out of `log`. A log across workspaces is one whose events carry a `position`. */
export function expectedEvents(log, key, { filter = {}, after = 0 } = {}) {
  return log.filter((event) => (event.position ?? event.seq) > after && maySee(key, event) && matches(filter, event));
}
