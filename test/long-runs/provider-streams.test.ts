// The ways in which real servers differ from the APIs that they imitate. The streams are made up, not recorded.
import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { withSeed } from '../harness/random.js';
import { sealInMemory } from './seal-in-memory.js';
import { openAiChatStream, openAiResponsesStream, stored } from './streams.js';

function seal(provider, frames) {
  const { of, degraded } = sealInMemory(stored(provider, frames));
  const textOf = (kind) =>
    of(kind)
      .map(({ text }) => text)
      .join('|');
  const summary = {
    text: textOf('message'),
    reasoning: textOf('reasoning'),
    calls: of('tool_call').map((call) => [call.call_id, call.arguments]),
    usage: of('usage').map((usage) => [usage.input_tokens ?? null, usage.output_tokens ?? null]),
    degraded,
  };
  return { of, summary };
}

const NOTHING = { text: '', reasoning: '', calls: [], usage: [[null, null]], degraded: false };
const FOLDER = new URL('./provider-streams/', import.meta.url);

test.each(readdirSync(FOLDER))('%s', (name) => {
  const { provider, frames, right } = JSON.parse(readFileSync(new URL(name, FOLDER), 'utf8'));
  expect(seal(provider, frames).summary).toEqual(right);
});

const chunk = (delta, more = {}, choice = {}) => ({ id: 'c', choices: [{ index: 0, delta, ...choice }], ...more });
const stop = (more = {}) => chunk({}, more, { finish_reason: 'stop' });
const call = (id, name, text, index = 0) => chunk({ tool_calls: [{ index, id, function: { name, arguments: text } }] });
const tokens = (prompt_tokens, completion_tokens) => ({ usage: { prompt_tokens, completion_tokens } });
const snowflake = (id, content) => [
  chunk({ type: 'text', content, text: content, content_list: [{ type: 'text', text: content }] }, { id, usage: {} }),
  chunk({ type: 'text', content_list: [{ type: 'text' }] }, { id, ...tokens(3, 1) }),
];

describe('Chat Completions', () => {
  test.each([
    ['counts in timings', [stop({ timings: { prompt_n: 5, cache_n: 2, predicted_n: 3 } })], { usage: [[7, 3]] }],
    ['counts in the choice', [chunk({}, {}, { finish_reason: 'stop', ...tokens(4, 1) })], { usage: [[4, 1]] }],
    ['counts before any choice', [{ choices: [], ...tokens(4, 0) }, stop()], { usage: [[4, 0]] }],
    ['reasoning_text', [chunk({ reasoning_text: 'Hm', padding: 'xyz' })], { reasoning: 'Hm' }],
    ['thinking_blocks', [chunk({ thinking_blocks: [{ type: 'thinking', thinking: 'Hm' }] })], { reasoning: 'Hm' }],
    [
      'reasoning in two fields at once',
      [chunk({ reasoning: 'Hm', reasoning_details: [{ type: 'reasoning.summary', summary: 'Hm' }] })],
      { reasoning: 'Hm' },
    ],
    ['arguments as an object', [call('a', 'f', { n: 1 })], { calls: [['a', '{"n":1}']] }],
    [
      'a new id for each piece of a call',
      [call('a', 'f', '{"s":"}'), call('b', 'f', '","o":'), call('c', null, '{}}')],
      { calls: [['a', '{"s":"}","o":{}}']] },
    ],
    [
      'calls in pieces that share an index',
      [call('a', 'f', ''), call(null, null, '{}'), call('b', 'f', ''), call('c', 'g', '{'), call('', '', '}')],
      {
        calls: [
          ['a', '{}'],
          ['b', ''],
          ['c', '{}'],
        ],
      },
    ],
    [
      'interleaved calls that share an index',
      [call('a', 'f', '{"a"'), call('b', 'g', '{"b"'), call('a', null, ':1}'), call('b', null, ':2}')],
      {
        calls: [
          ['a', '{"a":1}'],
          ['b', '{"b":2}'],
        ],
      },
    ],
    [
      'calls with no ids',
      [call('', 'f', '{}'), call('', 'f', '{}')],
      {
        calls: [
          ['', '{}'],
          ['', '{}'],
        ],
      },
    ],
    [
      'a call sent again whole',
      [call('a', 'f', '{'), call('', '', '}'), call('a', 'f', '{}')],
      { calls: [['a', '{}']] },
    ],
    [
      'a call as the type of the delta',
      [chunk({ type: 'tool_use', tool_use_id: 'a', name: 'f' }), chunk({ type: 'tool_use', input: '{}' })],
      { calls: [['a', '{}']] },
    ],
    [
      'two answers with no role, finish reason or end',
      [...snowflake('a', 'one'), ...snowflake('b', 'two')],
      {
        text: 'one|two',
        usage: [
          [3, 1],
          [3, 1],
        ],
      },
    ],
    [
      'answers that were not streamed',
      ['one', 'two'].map((id) => ({ id, choices: [{ message: { role: 'assistant', content: id } }], ...tokens(2, 1) })),
      {
        text: 'one|two',
        usage: [
          [2, 1],
          [2, 1],
        ],
      },
    ],
    [
      'the whole answer again at the end',
      [chunk({ content: 'Six' }), { id: 'c', choices: [{ message: { content: 'Six' }, finish_reason: 'stop' }] }],
      { text: 'Six' },
    ],
    ['the Completions API', ['S', 'ix'].map((text) => ({ id: 'c', choices: [{ text }] })), { text: 'Six' }],
  ])('%s', (_what, frames, right) => expect(seal('openai', frames).summary).toEqual({ ...NOTHING, ...right }));

  test("signatures, sources and the server's own tools are kept", () => {
    const search = { index: 0, type: 'search', arguments: '{}' };
    const { of, summary } = seal('openai', [
      chunk({ reasoning_details: [{ type: 'reasoning.encrypted', data: 'sealed' }], executed_tools: [search] }),
      chunk({ extra_content: { google: { thought_signature: 'sig' } }, executed_tools: [{ ...search, output: '6' }] }),
      chunk({ content: 'Six' }, { citations: ['https://example.com/'] }),
    ]);
    expect(summary).toMatchObject({ calls: [['c-0-0', '{}']], degraded: false });
    expect(of('reasoning')).toMatchObject([{ signature: 'sig', encrypted: 'sealed' }]);
    expect(of('tool_result')).toMatchObject([{ call_id: 'c-0-0', text: '6' }]);
    expect(of('message')).toMatchObject([{ citations: '["https://example.com/"]' }]);
  });

  test.each([{ x_groq: { error: 'Over capacity' } }, { choices: [{ error: { message: 'Over capacity' } }] }])(
    'an error is found in %j',
    (failure) => expect(seal('openai', [chunk({}), failure]).of('error')).toMatchObject([{ message: 'Over capacity' }]),
  );
});

let made = 0;
const eachDelta = (change) => (frame) => frame.choices.forEach(({ delta }) => change(delta));
const QUIRKS = {
  chat: [
    (frame) => (frame.id = `id-${made++}`),
    eachDelta((delta) => delete delta.role),
    eachDelta((delta) => (delta.role = 'assistant')),
    eachDelta((delta) => (delta.content &&= [{ type: 'text', text: delta.content }])),
    eachDelta((delta) => {
      if (delta.reasoning) delta.reasoning_details = [{ type: 'reasoning.text', text: delta.reasoning }];
      delete delta.reasoning;
    }),
    (frame) => Object.assign(frame, { x_groq: { usage: frame.usage }, usage: undefined }),
  ],
  responses: [
    (frame) => {
      for (const holder of [frame.response, frame.item]) if (holder) holder.id = `id-${made++}`;
      frame.item_id &&= `id-${made++}`;
    },
    (frame) => delete frame.sequence_number,
    (frame) => frame.response?.output.splice(0),
    (frame) =>
      frame.response && (frame.response.output = frame.response.output.filter(({ type }) => type !== 'reasoning')),
  ],
};

test.each([
  ['Chat Completions', openAiChatStream, QUIRKS.chat],
  ['Responses', openAiResponsesStream, QUIRKS.responses],
])('any mix of differences in %s gives the record of the plain streams', (_name, stream, quirks) =>
  withSeed((random) => {
    const withoutIds = ({ summary }) => ({ ...summary, calls: summary.calls.map(([, text]) => text) });
    for (let round = 0; round < 100; round++) {
      const plain = [...stream(random), ...stream(random)];
      const odd = JSON.parse(JSON.stringify(plain));
      for (const quirk of quirks) if (random.chance(0.5)) odd.forEach(quirk);
      const right = withoutIds(seal('openai', plain));
      expect(right).toMatchObject({ usage: { length: 2 }, degraded: false });
      expect(withoutIds(seal('openai', odd))).toEqual(right);
    }
  }),
);

test('Responses frames with no output_index find their items by id', () => {
  const added = (item) => ({ type: 'response.output_item.added', item });
  const frames = [
    { type: 'response.created', response: { id: 'r' } },
    added({ type: 'message', id: 'm', content: [] }),
    added({ type: 'function_call', call_id: 'f', name: 'f' }),
    { type: 'response.output_text.delta', item_id: 'm', delta: 'Six' },
    { type: 'response.function_call_arguments.delta', item_id: 'f', delta: '{}' },
    { type: 'response.completed', response: { id: 'r' } },
  ];
  expect(seal('openai', frames).summary).toEqual({ ...NOTHING, text: 'Six', calls: [['f', '{}']] });
});

const message = (blocks, usage = {}) => [
  { type: 'message_start', message: { id: 'm', model: 'first', usage: { input_tokens: 9 } } },
  ...blocks.flatMap(([content_block, delta], index) => [
    { type: 'content_block_start', index, content_block },
    ...(delta ? [{ type: 'content_block_delta', index, delta }] : []),
    { type: 'content_block_stop', index },
  ]),
  { type: 'message_delta', delta: { stop_reason: 'end_turn' }, usage },
  { type: 'message_stop' },
];
const SIX = [{ type: 'text', text: 'Six' }];

describe("Anthropic's beta blocks", () => {
  test('after a fallback the record names the model that answered', () => {
    const { of, summary } = seal('anthropic', message([[{ type: 'fallback', to: { model: 'second' } }], SIX]));
    expect(summary).toMatchObject({ text: 'Six', degraded: false });
    expect(of('usage')).toMatchObject([{ model: 'second', fallback_from: 'first' }]);
  });

  test('a compaction keeps its summary, and its tokens count', () => {
    const counts = { input_tokens: 20, output_tokens: 3 };
    const iterations = [
      { type: 'compaction', input_tokens: 900, output_tokens: 50, cache_read_input_tokens: 100 },
      { type: 'message', ...counts },
    ];
    const compaction = [
      { type: 'compaction', content: null },
      { type: 'compaction_delta', content: 'So far: tides.' },
    ];
    const { of, summary } = seal('anthropic', message([compaction, SIX], { ...counts, iterations }));
    expect(summary).toEqual({ ...NOTHING, text: 'Six', reasoning: 'So far: tides.', usage: [[1020, 53]] });
    expect(of('reasoning')[0].compaction).toBe(true);
    expect(JSON.parse(of('usage')[0].iterations)).toEqual(iterations);
  });
});

test.each([
  ['a malformed chunk', 'openai', [chunk({ content: 'Six' }), chunk({ content: 7 })], 'Six'],
  ['a malformed block', 'anthropic', message([[{ type: 'tool_use' }], SIX]), 'Six'],
  ['every frame, of a provider with no translator', 'gemini', [{ candidates: [] }], ''],
])('a record that cannot translate %s is degraded, and keeps the rest', (_what, provider, frames, text) =>
  expect(seal(provider, frames).summary).toMatchObject({ text, degraded: true }),
);
