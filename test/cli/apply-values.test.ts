// How `apply` reads a file as people write it. No server is needed.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, afterEach, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { filterInput, RESOURCES } from '#protocol';
import { readEntries } from '../../apps/cli/src/apply/entries.js';
import { openFile } from '../../apps/cli/src/apply/place.js';
import { scratchDir } from '../harness/index.js';

const folder = await scratchDir();
afterAll(folder.remove);
afterEach(() => void vi.unstubAllEnvs());
const FILE = join(folder.path, 'runfeed.yaml');

const schema = z
  .strictObject({
    ...RESOURCES.alerts.input.shape,
    filter: filterInput,
    sql: RESOURCES.queries.input.shape.sql,
    params: RESOURCES.queries.input.shape.params,
    read_only: z.boolean(),
    secret: z.string(),
  })
  .partial();

/** Reads an entry whose fields begin on line 2. Returns its value, or else the mistakes that were printed. */
async function read(fields) {
  await writeFile(FILE, `entry:\n${fields.replace(/^/gm, '  ')}\n`);
  const printed = [];
  const stderr = vi.spyOn(process.stderr, 'write').mockImplementation((text) => printed.push(text) > 0);
  try {
    const root = await openFile(FILE);
    const entries = await readEntries(root, { name: z.string(), schema, outside: { sql: 'text', secret: 'secret' } });
    root.file.stopAtMistakes();
    return entries.get('entry').spec;
  } catch (error) {
    if (printed.length === 0) throw error;
    return printed.map((line) => line.replace(`${FILE}:`, '').trim());
  } finally {
    stderr.mockRestore();
  }
}

test.for([
  ['filter: { status: error }', { filter: { status: ['error'] } }],
  ['filter: { code: 500, label.beta: true }', { filter: { code: ['500'], 'label.beta': ['true'] } }],
  ['filter: { code: [500, 007, 1.10, 1e3, 0x1F] }', { filter: { code: ['500', '007', '1.10', '1e3', '0x1F'] } }],
  ['filter: { label.v: [1.10, 9007199254740993] }', { filter: { 'label.v': ['1.10', '9007199254740993'] } }],
  ['filter: { <<: { code: &a 1.10 }, name: [*a] }', { filter: { code: ['1.10'], name: ['1.10'] } }],
  ['above: &a 1.10\nfilter: { code: *a }', { above: 1.1, filter: { code: ['1.10'] } }],
  ['filter: { status: null, name: -1 }', { filter: { name: ['-1'] } }],
  [
    'window_seconds: 25h\nfilter: { min_duration_ms: 1.5s }',
    { window_seconds: 90_000, filter: { min_duration_ms: 1500 } },
  ],
  ['window_seconds: 1 hour 30 min', { window_seconds: 5400 }],
  ["window_seconds: '300'\nmin_count: 010\nabove: 1e3", { window_seconds: 300, min_count: 10, above: 1000 }],
  ['metric: [errors]\nread_only: Yes', { metric: 'errors', read_only: true }],
  ['params: { zip: { type: string, default: 01067 } }', { params: { zip: { type: 'string', default: '01067' } } }],
  ['params: { n: { type: number, default: 1.50 } }', { params: { n: { type: 'number', default: 1.5 } } }],

  ['above: 1\nfilter:\n\u00a0\u00a0name:\n\u00a0 -\u00a0a', { above: 1, filter: { name: ['a'] } }],
  ['metric:\u00a0errors\u00a0# why\n\u200babove\ufeff:\u20031\u200e', { metric: 'errors', above: 1 }],
  [
    "filter: { name: [a\u00a0b, '\u00a0c\u200bd', 👩\u200d💻] }",
    { filter: { name: ['a\u00a0b', '\u00a0c\u200bd', '👩\u200d💻'] } },
  ],
  ["sql: |\n\u00a0\u00a0select 'a\u00a0b'\n  \tfrom t", { sql: "select 'a\u00a0b'\n\tfrom t\n" }],

  ['filter: { name: [$pageview, $5, !literal "${A}"] }', { filter: { name: ['$pageview', '$5', '${A}'] } }],
  ["sql: !literal |\n  select '{{ a }}'", { sql: "select '{{ a }}'\n" }],
  ...["select $1, $$a$$, $BODY$b$BODY$, a$BC, $${a}$$, '{{a,b}}', '{{1}}' like '%ERROR%', '$.a'"].map((sql) => [
    `sql: ${sql}`,
    { sql },
  ]),
])('%j is read as it was meant', async ([fields, value]) => {
  expect(await read(fields)).toEqual(value);
});

test.for([
  ['filter:\n  label.stage:\n    - fine\n    - ${STAGE}', /^5: .*form \$\{…\}.*!literal/],
  ['above: 1\nfilter: { name: [${STAGE}] }', /^3: .*form \$\{…\}/],
  ['window_seconds: ${WINDOW:-hunter2}', /^2: .*form \$\{…\}/],
  ['filter:\n  label.${KEY}: [a]', /^3: .*form \$\{…\}/],
  ["sql: select 1 where stage = '$STAGE'", /^2: .*form \$NAME/],
  ['filter: { name: web-$(STAGE) }', /^2: .*form \$\(…\)/],
  ["filter: { name: '%STAGE%' }", /^2: .*form %NAME%/],
  ['above: 1\nmetric: {{ .Values.metric }}', /^3: .*form \{\{ … \}\}/],
  ['above: 1\n{{- if .Values.on }}\nbelow: 1', /^3: .*form \{\{ … \}\}/],
  ['filter: { name: "${{ vars.STAGE }}" }', /^2: .*form \{\{ … \}\}/],
  ['secret: ${KEY}', /^2: .*Write \{ env: NAME \}/],
  ['sql: ${SQL}', /^2: .*Write \{ env: NAME \}/],
  ['filter:\n  label.stage:', /^3: .*everything would pass/],
  ['filter:\n  name:\n    - a\n    -', /^5: .*Is empty/],

  ['filter:\n  status: error, cancelled', /^3: .*Write \[a, b\] for two/],
  ['filter:\n  name:\n    a\n    b', /^3: .*Must be a list/],
  ['filter:\n  name:\n    – a', /^3: .*a hyphen and a space/],
  ['filter: { name: “nightly” }', /^2: .*curly quotes/],
  ['filter:\n  name:\n    - Error: timeout', /^4: .*Put it in quotes/],
  ['filter: { status: fine }', /^2: .*status: .*error/],
  ['filter: error', /^2: .*Must be a mapping/],
  ['metric: [count, errors]', /^2: .*one value/],
  ...['6M', '1mo', '3,600', '01:30'].map((text) => [`window_seconds: ${text}`, /^2: .*number of seconds.*15m/]),
  ['window_seconds: 1500ms', /^2: .*whole number/],
  ['window_seconds: 100d', /^2: .*Longer than 90 days/],
  ['above: 5%', /^2: .*give 0\.05/],
  ['above: 2s', /^2: .*no unit/],
  ['read_only: maybe', /^2: .*true or false/],

  ['above: 1\n\tbelow: 2', /^3: .*a tab/],
  ['filter:\n  name: [a]\n\n  # why\n\tcode: [b]', /^6: .*a tab/],
  ['filter: &a { name: *a }', /^2: .*inside its own anchor/],
  ['above:1\nbelow: 2', /^2: .*space after the colon/],
  ["metric: 'errors\u00a0'", /^2: .*no-break space \(U\+00A0\)/],
])('%j is one mistake, with its line and cause', async ([fields, mistake]) => {
  const mistakes = await read(fields);
  expect(mistakes).toEqual([expect.stringMatching(mistake)]);
  expect(mistakes[0]).not.toContain('hunter2');
});

test('a value from a variable is kept as it is', async () => {
  vi.stubEnv('KEY', '${A}{{ b }}');
  expect(await read('secret: { env: KEY }\nsql: { env: KEY }')).toEqual({ secret: '${A}{{ b }}', sql: '${A}{{ b }}' });
});
