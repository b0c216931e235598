// Writers and filters draw on the same few values, so that most filters match some events and miss others.

export const MEMBERS = ['ann', 'bob', 'cy'];
const NAMES = ['order.paid', 'order.sent', 'sync'];
const STATUSES = ['success', 'error', 'cancelled'];
const SOURCES = ['rest', 'mcp'];
const THREADS = ['t1', 't2'];

const FILTER_VALUES = {
  type: ['app', 'change', 'query.run', 'run.*', 'key.*'],
  name: [...NAMES, 'order.*'],
  status: STATUSES,
  source: SOURCES,
  thread_id: THREADS,
};

export function randomFilter(random) {
  const names = random.some(Object.keys(FILTER_VALUES), 0, 2);
  const filter = Object.fromEntries(names.map((name) => [name, random.some(FILTER_VALUES[name], 1, 3)]));
  return filter.thread_id && random.chance(0.5) ? { ...filter, include_unthreaded: true } : filter;
}

export function randomAudience(random) {
  return random.chance(0.3) ? ['*'] : random.some(MEMBERS, 0, 2);
}

/** Each item carries a `mark` that no other has, by which `markOf` finds it in the log. */
export function randomRun(random, mark) {
  return {
    status: random.pick(STATUSES),
    source: random.pick(SOURCES),
    name: random.pick(NAMES),
    query: random.pick([undefined, 'orders']),
    thread_id: random.pick([undefined, ...THREADS]),
    labels: { mark },
  };
}

export function randomEvent(random, mark) {
  if (random.chance(0.2)) return { type: 'change', resource: 'order', resource_id: mark };
  const data = { mark, text: 'é\n🙂'.repeat(random.int(0, 40)) };
  return { name: random.pick(NAMES), thread_id: random.pick([undefined, ...THREADS]), data };
}

export function markOf(event) {
  return event.labels?.mark ?? event.data?.mark ?? event.resource_id;
}
