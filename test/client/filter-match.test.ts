import { expect, test } from 'vitest';
import { FILTER_NAMES, showsEnvelope, streamQuery, viewOf } from '#protocol';
import { exactFilters, matches } from '../../libs/client/src/filter-match.js';
import { withSeed } from '../harness/index.js';

const ADMIN = { name: 'admin', role: 'admin', workspace_id: 'w' };
const WORDS = [
  'a',
  'ab',
  'a*',
  'a\\*',
  'A 1',
  'A <*>',
  '*',
  'b',
  'a,b',
  'constructor',
  'é😀',
  'a\uFFFD',
  'x'.repeat(200),
];
const IDS = ['01a2ab43-154a-768c-8eb1-a706efcbdc52', '01a2ab43-154a-768c-8eb1-a706efcbdc5f'];
const TRACES = ['ab'.repeat(16), 'cd'.repeat(16)];
const TYPES = ['run.started', 'run.finished', 'query.run', 'run.progress', 'app'];
const STATUSES = ['running', 'success', 'error', 'cancelled'];
const LABELS = ['region', 'constructor', 'a.b'];
const eitherCase = (values) => [...values, ...values.map((value) => value.toUpperCase())];
const VALUES = {
  type: [...TYPES, 'run.*', '*'],
  status: STATUSES,
  will_retry: eitherCase(['true', 'false']),
  run_id: eitherCase(IDS),
  parent_run_id: eitherCase(IDS),
  trace_id: eitherCase(TRACES),
};

test("the client's filters pass exactly what the server's do", () =>
  withSeed((random) => {
    const maybe = (values) => (random.chance(0.75) ? random.pick(values) : undefined);
    const passed = new Set();
    for (let round = 0; round < 5000; round++) {
      const isRun = random.chance(0.8);
      const envelope = JSON.stringify({
        seq: 1,
        visible_to: random.some(WORDS, 0, 2),
        traceparent: maybe(TRACES.map((trace) => `00-${trace}-${'1'.repeat(16)}-01`)),
        run_id: maybe(IDS),
        type: random.pick(isRun ? TYPES.slice(0, 3) : TYPES.slice(3)),
        ...Object.fromEntries(
          ['thread_id', 'source', 'name', 'kind', 'query', 'connection_name'].map((name) => [name, maybe(WORDS)]),
        ),
        parent_run_id: maybe(IDS),
        ...(isRun && {
          labels: maybe([Object.fromEntries(random.some(LABELS, 0, 3).map((key) => [key, random.pick(WORDS)]))]),
          entry: {
            status: random.pick(STATUSES),
            will_retry: maybe([true, false]),
            duration_ms: maybe([0, 5, 10]),
            error: maybe([...WORDS, '', 'a\nb', '\na', 'a\0', 'a\ud800', 'x'.repeat(201)]),
            code: maybe([...WORDS, ...WORDS.map(() => undefined)]),
            key_name: random.pick(WORDS),
          },
        }),
      });

      const [filters, query] = [{}, {}];
      const names = random.some([...FILTER_NAMES, ...LABELS.map((key) => `label.${key}`)], 1, 2);
      for (const name of names) {
        // A search is not split at commas, and has a limit on its length.
        const values = random.some(VALUES[name] ?? WORDS, 1, name === 'q' ? 1 : 4);
        if (random.chance(0.5)) filters[name] = query[name] = values.join();
        else filters[name] = query[`${name}[]`] = values;
      }
      for (const [name, values] of Object.entries({ min_duration_ms: [0, 5, 6], include_unthreaded: [true, false] })) {
        if (random.chance(0.3)) query[name] = String((filters[name] = random.pick(values)));
      }

      const shown = showsEnvelope(viewOf(ADMIN, streamQuery.parse(query)), envelope);
      expect(matches(exactFilters(filters), JSON.parse(envelope)), JSON.stringify(filters) + envelope).toBe(shown);
      if (shown) for (const name of names) passed.add(name);
    }
    expect([...passed]).toEqual(
      expect.arrayContaining([
        'type',
        'name',
        'run_id',
        'trace_id',
        'label.region',
        'subject',
        'q',
        'cause',
        'will_retry',
      ]),
    );
  }));
