import { expect, test } from 'vitest';
import { translate } from '../../libs/long-runs/src/seals/translate.js';
import { stored } from '../long-runs/streams.js';
import { brief } from './ai-app.js';

const read = (frames) => translate(stored('ai-sdk', frames), []);
const HEALTHY = { unknownFrames: 0, lacksStart: false, lacksEnd: false };
const START = { type: 'start-step' };
const END = { type: 'finish-step' };
const text = (id, delta) => [
  { type: 'text-start', id },
  { type: 'text-delta', id, delta },
];
const said = (text, more = {}) => ['message', { role: 'assistant', text, ...more }];
const kept = (part, type = part.type) => ['other', { type, json: JSON.stringify(part) }];
const source = { type: 'source-url', sourceId: 's', url: 'https://example.com' };
const file = { type: 'file', url: 'data:,', mediaType: 'text/plain' };

function itemsOf(frames) {
  const translation = read(frames);
  expect(translation).toMatchObject(HEALTHY);
  return brief(translation.items);
}

test('reads streamed input, sources, and failed and denied calls, and notices a lost start', () => {
  expect(
    itemsOf([
      { type: 'tool-output-denied', toolCallId: 'a' },
      START,
      source,
      { type: 'text-start', id: 't' },
      { type: 'tool-input-available', toolCallId: 'b', toolName: 'find', input: {} },
      { type: 'tool-output-available', toolCallId: 'b', output: 1, preliminary: true },
      { type: 'tool-output-error', toolCallId: 'b', errorText: 'No.' },
      { type: 'tool-input-start', toolCallId: 'c', toolName: 'find' },
      { type: 'tool-input-delta', toolCallId: 'c', inputTextDelta: '{"or' },
      { type: 'abort' },
    ]),
  ).toEqual([
    ['tool_result', { call_id: 'a', text: 'The call was not approved.', is_error: true }],
    said('', { citations: JSON.stringify([source]) }),
    ['tool_call', { call_id: 'b', name: 'find', arguments: '{}' }],
    ['tool_call', { call_id: 'c', name: 'find', arguments: '{"or' }],
    ['usage', { stop_reason: 'abort' }],
    ['tool_result', { call_id: 'b', text: 'No.', is_error: true }],
  ]);
  expect(read([{ type: 'text-delta', id: 't', delta: 'x' }])).toMatchObject({ lacksStart: true, lacksEnd: true });
});

test.for([
  file,
  { ...file, type: 'reasoning-file' },
  { type: 'custom', kind: 'openai.compaction', providerMetadata: { openai: { id: 1 } } },
  { type: 'tool-approval-request', approvalId: 'a', toolCallId: 'c' },
  { type: 'tool-approval-response', approvalId: 'a', approved: false },
  { type: 'data-weather_now', data: 1 },
])('keeps a $type whole, in its place', (part) => {
  const items = itemsOf([START, ...text('a', 'One'), part, ...text('b', 'Two'), END]);
  expect(items).toEqual([said('One'), kept(part), said('Two'), ['usage', {}]]);
});

test('keeps the chunks of a type that is new, and sources that have no text, but not a transient part', () => {
  const [first, second] = ['a', 'b'].map((delta) => ({ type: 'audio-delta', delta }));
  expect(itemsOf([START, first, source, second, { type: 'data-status', data: 1, transient: true }, END])).toEqual([
    kept(source, 'source'),
    ['other', { type: 'audio-delta', json: JSON.stringify(first), deltas: JSON.stringify([second]) }],
    ['usage', {}],
  ]);
});

test("reads version 7's citations, steering messages and reset of a step", () => {
  const citations = [{ url: 'https://example.com' }];
  expect(
    itemsOf([
      { type: 'steering-message', id: 'm', parts: [{ type: 'text', text: 'Shorter.' }, file] },
      START,
      ...text('a', 'Taken back'),
      { type: 'reset-step' },
      ...text('b', 'One'),
      { type: 'text-end', id: 'b', citations },
      ...text('c', 'Two'),
      END,
    ]),
  ).toEqual([
    ['message', { role: 'user', text: 'Shorter.' }],
    kept(file),
    said('One', { citations: JSON.stringify(citations) }),
    said('Two'),
    ['usage', {}],
  ]);
});

test('keeps every error of a step, which then needs no end', () => {
  const errors = ['First.', 'Second.'].map((errorText) => ({ type: 'error', errorText }));
  expect(itemsOf([START, ...errors, ...text('t', 'On')])).toEqual([
    said('On'),
    ['usage', {}],
    ['error', { message: 'First.' }],
    ['error', { message: 'Second.' }],
  ]);
});

test('joins the pieces of a frame within their step', () => {
  const json = JSON.stringify(file);
  const pieces = [
    { type: 'piece', text: json.slice(0, 9) },
    { type: 'piece', text: json.slice(9), last: true },
  ];
  expect(itemsOf([START, ...pieces, ...text('t', 'One'), END])).toEqual([kept(file), said('One'), ['usage', {}]]);
});

test.for([
  ['a frame that the client left out', { type: 'omitted' }],
  ['a frame that the client cut', { type: 'tool-output-available', toolCallId: 'c', output: '', incomplete: true }],
  ['a malformed chunk', { type: 'text-delta', id: 't', delta: 1 }],
  ['pieces with no last one', { type: 'piece', text: '{"type"' }],
  ['pieces with no first one', { type: 'piece', text: '"file"}', last: true }],
])('%s is not healthy', ([, frame]) => {
  expect(read([START, frame, END])).not.toMatchObject(HEALTHY);
});
