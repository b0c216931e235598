import { runInput } from '#protocol';

const TEXTS = [
  'plain',
  'é😀\u2028',
  '"},"entry":{"x":"',
  '\\u0000\\',
  ',"labels":{',
  ',"data":1',
  'null',
  ' ',
  ')\n(',
  '\\\n',
];
/** A text column could not hold these. */
const ODD_TEXTS = [...TEXTS, '', '\0', '\ud800 \udc00', 'a\r\nb'];

/** A run as a request's schema gives it, with values that are hard to store and give back exactly. */
export function awkwardRun(random, status = random.pick(['success', 'error', 'cancelled', 'running'])) {
  const maybe = (values) => (random.chance(0.6) ? random.pick(values) : undefined);
  const times = ['1970-01-01T00:00:00Z', '2026-03-29T01:59:59.999Z', '9999-12-31T23:59:59.999Z'];
  const names = ['name', 'kind', 'query', 'connection_name', 'code', 'thread_id', 'key_name'];
  return runInput.parse({
    status,
    ...Object.fromEntries(names.map((field) => [field, maybe(TEXTS)])),
    source: maybe(['cron']),
    visible_to: maybe([[], ['*'], ['NULL', '{a,"b"}'], TEXTS]),
    version: maybe([0, Number.MAX_SAFE_INTEGER]),
    rows: maybe([0, Number.MAX_SAFE_INTEGER]),
    attempt: maybe([1, 2 ** 40]),
    duration_ms: maybe([0, 5e-324, 0.1 + 0.2, 1e21, Number.MAX_VALUE, 1e6 * random.next()]),
    timeout_seconds: maybe([0.1, 86_399.999999]),
    started_at: maybe(times),
    ended_at: status === 'running' ? undefined : maybe(times),
    error: maybe(ODD_TEXTS),
    will_retry: maybe([true, false]),
    measures: maybe([{}, { b: 0.1 + 0.2, 7: -1e-7, data: Number.MAX_SAFE_INTEGER, position: 1 }]),
    labels: maybe([{}, { b: random.pick(ODD_TEXTS), 7: '', data: 'd', [random.pick(TEXTS)]: 'x' }]),
    traceparent: maybe([`00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`]),
  });
}

export const awkwardText = (random) => random.pick(ODD_TEXTS);
