import { describe, expect, test } from 'vitest';
import { translate } from '../../libs/long-runs/src/seals/translate.js';
import { withSeed } from '../harness/random.js';
import { DIALECTS, stored } from './streams.js';

const CLEAN = { unknownFrames: 0, lacksStart: false, lacksEnd: false };
const run = (provider, frames, steps = []) => translate(stored(provider, frames), steps);
const brief = ({ items }) =>
  items.map(({ kind, data }) => [
    kind,
    Object.fromEntries(Object.entries(data).filter(([name]) => name !== 'provider')),
  ]);
const repeat = (rounds, body) =>
  withSeed((random) => {
    for (let round = 0; round < rounds; round++) body(random);
  });

const start = { type: 'message_start', message: { id: 'm' } };
const stop = { type: 'message_stop' };
const block = (index, content_block) => ({ type: 'content_block_start', index, content_block });
const delta = (index, fields) => ({ type: 'content_block_delta', index, delta: fields });
const calling = (id) => [start, block(0, { type: 'tool_use', id, name: 'search', input: {} }), stop];
const chunk = (fields, finish_reason = null) => ({ id: 'c', choices: [{ index: 0, delta: fields, finish_reason }] });
const created = { type: 'response.created', response: { id: 'r' } };
const textDelta = (text, output_index = 0) => ({ type: 'response.output_text.delta', output_index, delta: text });

describe('several responses', () => {
  test('of any dialects translate as each does alone', () =>
    repeat(20, (random) => {
      const responses = Array.from({ length: random.int(2, 5) }, () => {
        const { provider, stream } = random.pick(DIALECTS);
        return stored(provider, [
          ...stream(random, { fail: random.chance(0.3) }),
          ...(random.chance(0.5) ? ['[DONE]'] : []),
        ]);
      });
      const items = responses.flatMap((frames) => translate(frames, []).items);
      expect(translate(responses.flat(), [])).toEqual({ items, ...CLEAN });
    }));

  test('are told apart when a server gives them one id', () => {
    const says = (content) => [chunk({ role: 'assistant' }), chunk({ content }), chunk({}, 'stop')];
    const result = run('openai', [...says('one'), ...says('two')]);
    expect(result.items.map(({ kind, data }) => data.text ?? kind)).toEqual(['one', 'usage', 'two', 'usage']);
    expect(result).toMatchObject(CLEAN);
  });

  test('are told apart when the frames between them are lost', () => {
    const says = (text) => block(0, { type: 'text', text });
    const result = run('anthropic', [start, says('one'), says('two'), stop]);
    expect(result.items.map(({ kind, data }) => data.text ?? kind)).toEqual(['one', 'usage', 'two', 'usage']);
    expect(result).toMatchObject({ lacksStart: true, lacksEnd: true });
  });
});

const JUNK = [
  null,
  7,
  'text',
  [],
  {},
  { type: 'constructor' },
  { type: 'response.novel' },
  JSON.parse('{"__proto__":{"type":"ping"}}'),
  ...[-1, 0.5, 2 ** 40, '__proto__'].flatMap((index) => [
    delta(index, { type: 'text_delta', text: 'x' }),
    textDelta('x', index),
    { choices: [{ index, delta: { content: 'x' } }] },
    chunk({ tool_calls: [{ index }] }),
  ]),
  delta(0, null),
  delta(0, { type: 'text_delta', text: 2 ** 60 }),
  block(0, null),
  { ...start, message: null },
  chunk({ content: 5 }),
  { choices: [null] },
  textDelta(null),
  { ...created, response: [] },
  { type: 'error' },
];

describe.each(DIALECTS)('$name', ({ provider, stream }) => {
  test('unknown and malformed frames are counted, and spoil nothing', () =>
    repeat(10, (random) => {
      const frames = stored(provider, stream(random));
      const { items } = translate(frames, []);
      const junk = [
        ...stored(provider, JUNK),
        ...['gemini', '__proto__'].flatMap((unknown) => stored(unknown, [{ candidates: [] }])),
        ...['{"type":', `${'['.repeat(9000)}${']'.repeat(9000)}`].map((frame) => ({ provider, seq: 0, frame })),
      ];
      for (const frame of junk) frames.splice(random.int(0, frames.length), 0, frame);
      expect(translate(frames, [])).toEqual({ items, ...CLEAN, unknownFrames: junk.length });
    }));

  test('items stay flat whatever is put in any field', () =>
    repeat(30, (random) => {
      const wrong = [null, -1, 2 ** 60, 'x', true, [], [null], {}, undefined];
      const spoil = (key, value) => (key && random.chance(0.04) ? structuredClone(random.pick(wrong)) : value);
      const frames = stream(random).map((frame, seq) => ({ provider, seq, frame: JSON.stringify(frame, spoil) }));
      const values = translate(frames, []).items.flatMap(({ data }) => Object.values(data));
      expect(
        values.filter((value) => !['string', 'boolean'].includes(typeof value) && !Number.isInteger(value)),
      ).toEqual([]);
    }));

  test('a lost first frame is reported, and loses no content', () =>
    repeat(10, (random) => {
      const frames = stream(random);
      const content = ({ items }) => items.filter(({ kind }) => kind !== 'usage');
      const result = run(provider, frames.slice(1));
      expect(result).toMatchObject({ ...CLEAN, lacksStart: true });
      expect(content(result)).toEqual(content(run(provider, frames)));
    }));

  test('a lost end is reported, even when a whole response follows', () =>
    repeat(20, (random) => {
      const [cut, whole] = [stream(random).slice(0, -2), stream(random)];
      const items = [...run(provider, cut).items, ...run(provider, whole).items];
      expect(run(provider, [...cut, ...whole])).toEqual({ items, ...CLEAN, lacksEnd: true });
    }));
});

test.each([
  ['anthropic', delta(2, { type: 'input_json_delta', partial_json: '1}' }), ''],
  ['openai', chunk({ tool_calls: [{ index: 2, function: { arguments: '1}' } }] }), ''],
  ['openai', { type: 'response.function_call_arguments.delta', output_index: 2, item_id: 'fc', delta: '1}' }, 'fc'],
])('the arguments of a call without its start are kept: %s %#', (provider, frame, call_id) => {
  const result = run(provider, [frame]);
  expect(brief(result)[0]).toEqual(['tool_call', { call_id, name: '', arguments: '1}' }]);
  expect(result).toMatchObject({ unknownFrames: 0, lacksStart: true, lacksEnd: true });
});

test('an error in place of a response stands alone', () => {
  const result = run('openai', [{ error: { message: 'Slow down', code: 429 } }]);
  expect(brief(result)).toEqual([['error', { message: 'Slow down', code: '429' }]]);
  expect(result).toMatchObject(CLEAN);
});

test('whole JSON in a frame keeps its 64-bit integers and its keys', () => {
  const input = '{"id":9223372036854775807,"__proto__":{"as":"9223372036854775807 \\" $1"}}';
  const frames = [
    `{"type":"content_block_start","index":0,"content_block":{"type":"mcp_tool_use","id":"t","name":"n","input":${input}}}`,
    `{"type":"content_block_start","index":1,"content_block":{"type":"mcp_tool_result","tool_use_id":"t","is_error":true,"content":[${input}]}}`,
  ].map((frame, seq) => ({ provider: 'anthropic', seq, frame }));
  expect(brief(translate(frames, [])).slice(0, 2)).toEqual([
    ['tool_call', { call_id: 't', name: 'n', arguments: input }],
    ['tool_result', { call_id: 't', text: `[${input}]`, is_error: true }],
  ]);
});

test('chat calls without indexes are told apart by their ids', () => {
  const call = (id, text) =>
    chunk({ role: 'assistant', tool_calls: [{ id, function: { name: id, arguments: text } }] });
  const { items } = run('openai', [call('a', '{'), call(undefined, '}'), call('b', '[]')]);
  expect(items.map(({ data }) => data.arguments)).toEqual(['{}', '[]', undefined]);
});

describe('the Responses API', () => {
  const added = { type: 'response.output_item.added', output_index: 0, item: { type: 'message', content: [] } };

  test('a .done frame overrules the deltas, and an error and its failed response are one', () => {
    const error = { code: 'server_error', message: 'Broke' };
    const result = run('openai', [
      created,
      added,
      textDelta('he'),
      { type: 'response.output_text.done', output_index: 0, text: 'hello' },
      { type: 'error', ...error },
      { type: 'response.failed', response: { id: 'r', output: [], error } },
    ]);
    expect(brief(result)).toEqual([
      ['message', { role: 'assistant', text: 'hello' }],
      ['usage', { response_id: 'r', stop_reason: 'failed' }],
      ['error', error],
    ]);
    expect(result).toMatchObject(CLEAN);
  });

  test('built-in tools give calls and results, and an unknown item is kept', () => {
    const output = [
      { type: 'code_interpreter_call', id: 'a', code: '1+1', outputs: [{ logs: '2' }] },
      { type: 'hologram' },
      { type: 'file_search_call', id: 'b', queries: ['q'], results: null, status: 'failed' },
      { type: 'shell_call_output', id: 'x', call_id: 'c', output: 'ok' },
    ];
    const result = run('openai', [created, { type: 'response.completed', response: { id: 'r', output } }]);
    expect(brief(result).slice(0, -1)).toEqual([
      ['tool_call', { call_id: 'a', name: 'code_interpreter', arguments: '1+1' }],
      ['tool_result', { call_id: 'a', text: '[{"logs":"2"}]' }],
      ['other', { type: 'hologram', json: '{"type":"hologram"}' }],
      ['tool_call', { call_id: 'b', name: 'file_search', arguments: '{"queries":["q"]}' }],
      ['tool_result', { call_id: 'b', text: '', is_error: true }],
      ['tool_result', { call_id: 'c', text: 'ok' }],
    ]);
    expect(result).toMatchObject(CLEAN);
  });
});

describe('steps', () => {
  test('one that names a call follows the response that made it, in order when an id is used again', () => {
    const data = '{"call_id":"a","rows":9223372036854775807}';
    const steps = [0, 1].map((index) => ({ index, name: 'lookup', status: 'cancelled', data }));
    const { items } = run('anthropic', [...calling('a'), ...calling('b'), ...calling('a')], steps);
    expect(items.map((item) => item.data.step ?? item.data.call_id ?? '|').join('')).toBe('a|0b|a|1');
    expect(items[2]).toEqual({
      kind: 'tool_result',
      data: { step: 0, call_id: 'a', name: 'lookup', text: data, is_error: true },
    });
  });

  test('one that names a call is its result even if it never ended, and brings the call if no frame has it', () => {
    const steps = [
      { index: 0, name: 'search', status: 'running', data: '{"call_id":"a"}' },
      { index: 1, name: 'refund', status: 'error', data: '{"call_id":"b","input":{"order":9223372036854775807}}' },
    ];
    expect(brief(run('anthropic', calling('a'), steps)).slice(2)).toStrictEqual([
      ['tool_result', { step: 0, call_id: 'a', name: 'search', text: steps[0].data, status: 'running' }],
      ['tool_call', { step: 1, call_id: 'b', name: 'refund', arguments: '{"order":9223372036854775807}' }],
      ['tool_result', { step: 1, call_id: 'b', name: 'refund', text: steps[1].data, is_error: true }],
    ]);
  });

  test("one whose result the AI SDK's stream has is left out, unless it says more", () => {
    const frames = [{ type: 'tool-output-available', toolCallId: 'a', output: 6 }];
    const steps = ['{"call_id":"a","input":{},"output":6,"denied":false}', '{"call_id":"a","cost":2}'].map(
      (data, index) => ({
        index,
        name: 'find',
        status: 'success',
        data,
      }),
    );
    expect(brief(run('ai-sdk', frames, steps))).toEqual([
      ['tool_result', { call_id: 'a', text: '6' }],
      ['step', { step: 1, name: 'find', status: 'success', text: steps[1].data }],
    ]);
  });

  test.each([[[]], [calling('a')]])('any other stays a step, with its status and its data: %#', (frames) => {
    const steps = [
      { index: 0, name: 'download', status: 'running' },
      { index: 1, name: 'search', status: 'error', data: '{"call_id":7}' },
    ];
    expect(brief(run('anthropic', frames, steps)).slice(frames.length > 0 ? 2 : 0)).toStrictEqual([
      ['step', { step: 0, name: 'download', status: 'running' }],
      ['step', { step: 1, name: 'search', status: 'error', text: '{"call_id":7}' }],
    ]);
  });
});
