import fc from 'fast-check';
import { expect, test } from 'vitest';
import { RunfeedError } from '#client';
import { eventTooLarge, invalid } from '#protocol';
import { readItems } from '../../apps/cli/src/runs/json-items.js';
import { faultsOf } from '../../apps/cli/src/runs/record.js';

const RUNS = [{ status: 'success', labels: { a: '}\u00a0{"' } }, { status: 'error' }];
const [compact, indented] = [0, 2].map((indent) => RUNS.map((run) => JSON.stringify(run, null, indent)));

test.for([
  ['JSON Lines', compact.join('\n\n'), ['line 1', 'line 3']],
  ["jq's output", `${indented.join('\n')}\n`, ['line 1', 'line 7']],
  ['jq --seq', compact.map((line) => `\x1e${line}\n`).join(''), ['line 1', 'line 2']],
  ['an indented array', JSON.stringify(RUNS, null, 2), ['line 2', 'line 8']],
  ['an array on one line', JSON.stringify(RUNS), ['line 1, item 1', 'line 1, item 2']],
  ['joined files', `[${compact[0]}]\r\n\ufeff[${compact[1]}]\r\n\x1a`, ['line 1', 'line 2']],
  ['part of an array', `${compact.join(',\r')},`, ['line 1', 'line 2']],
  ['a comma at the end', `[\n${compact.join(',\n')},\n]`, ['line 2', 'line 3']],
  ['text from a web page', indented.join('\n').replaceAll(' ', '\u00a0'), ['line 1', 'line 7']],
])('%s gives each run, and its place', ([, text, places]) => {
  expect(readItems(text)).toEqual(RUNS.map((value, index) => ({ value, place: places[index] })));
});

test.for([
  ['{}\n{\n  "a": 1\n  "b": 2\n}', /line 4, column 3, in the object that begins on line 2\. A comma/],
  ['{}\n\n{"status":\n', /ends inside the object that begins on line 3/],
  ['[{},', /ends inside an array/],
  ['{"a": 1\n{}', /line 2, column 1, in the object that begins on line 1/],
  ["{'a': 1}", /line 1, column 2\. Use straight double quotes/],
  ['{“a”: 1}', /straight double quotes/],
  ['{a: 1}', /name in double quotes/],
  ['{"a": error}', /Text needs double quotes/],
  ['{"a": None}', /only true, false, null/],
  ['{"a": "C:\\Users"}', /column 10\. Write a backslash/],
  ['{"a": "one\ntwo"}', /line 1, .*closing quote/],
  ['{}\n// why', /line 2, .*no comments/],
  ['\x1b[1;39m{', /colour code/],
  ['status,name\nsuccess,a', /line 1, .*must be a JSON object/],
  [`{"a":${'['.repeat(100_000)}`, /levels deep/],
])('a mistake is named with its place: %#', ([text, message]) => {
  expect(() => readItems(text)).toThrow(message);
});

test("the server's refusal names an item only by its place in the input", () => {
  const batch = readItems('\n\n{}\n[{}, {}]');
  const wrong = invalid({ index: 0, field: 'status', detail: 'Wrong.' }, { index: 2, field: 'rows', detail: 'Too.' });
  expect(faultsOf(wrong.toJSON(), batch)).toEqual(['line 3: status: Wrong.', 'line 4, item 2: rows: Too.']);
  expect(faultsOf(eventTooLarge(1).toJSON(), batch)).toEqual([expect.stringMatching(/^line 4, item 1: This run is/)]);
  const conflict = new RunfeedError(409, { code: 'idempotency_conflict', detail: 'Used before.', index: 0 });
  expect(faultsOf(conflict, batch)).toEqual(['line 3: Used before.']);
});

test('any object is read as JSON.parse reads it', () => {
  const objects = fc.array(fc.dictionary(fc.string(), fc.jsonValue({ maxDepth: 5, stringUnit: 'binary' })));
  fc.assert(
    fc.property(objects, fc.nat(4), (values, indent) => {
      const texts = values.map((value) => JSON.stringify(value, null, indent));
      expect(readItems(texts.join('\n')).map(({ value }) => value)).toEqual(texts.map((text) => JSON.parse(text)));
    }),
  );
});
