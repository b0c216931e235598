// What providers add over time, and the names under which clouds and gateways pass their formats on.
import { describe, expect, test } from 'vitest';
import { withSeed } from '../harness/random.js';
import { sealInMemory } from './seal-in-memory.js';
import { DIALECTS, stored } from './streams.js';

const SAYS_SIX = ['message', { role: 'assistant', text: 'Six' }];

/** Gives the record without its usage, and with the JSON of each `other` item parsed. */
function record(frames, provider = 'gateway') {
  const { items, degraded } = sealInMemory(stored(provider, frames));
  const content = items
    .filter(({ kind }) => kind !== 'usage')
    .map(({ kind, data: { provider: _provider, ...data } }) =>
      kind === 'other' ? [data.type, JSON.parse(data.json), ...JSON.parse(data.deltas ?? '[]')] : [kind, data],
    );
  return { content, degraded };
}
const healthy = (...content) => ({ content, degraded: false });

const chunk = (delta, choice = {}) => ({ id: 'c', choices: [{ index: 0, delta, ...choice }] });

describe('a format is recognised from its frames', () => {
  test.each(DIALECTS)('$name, under any name', ({ provider, stream }) =>
    withSeed((random) => {
      for (const name of ['azure', 'OpenAI', 'bedrock', 'vertex', 'anthropic', 'openai', 'ai-sdk', '__proto__']) {
        const frames = stream(random, { fail: random.chance(0.3) });
        const { items } = sealInMemory(stored(provider, frames));
        expect(sealInMemory(stored(name, frames))).toMatchObject({
          items: items.map(({ kind, data }) => ({ kind, data: { ...data, provider: name } })),
          degraded: false,
        });
      }
    }),
  );

  test("the AI SDK's, by a frame that only it has", () => {
    const text = [
      { type: 'text-start', id: 't' },
      { type: 'text-delta', id: 't', delta: 'Six' },
    ];
    const frames = [{ type: 'start' }, { type: 'start-step' }, ...text, { type: 'finish-step' }, { type: 'finish' }];
    expect(record(frames, 'vercel')).toEqual(healthy(SAYS_SIX));
    expect(record([{ type: 'start' }, { type: 'finish', text: 'Six' }]).degraded).toBe(true);
  });

  const verdict = (filtered) => ({ violence: { filtered, severity: filtered ? 'high' : 'safe' } });
  const prompt_filter_results = [{ prompt_index: 0, content_filter_results: verdict(false) }];

  test.each([{ id: '', model: '', object: '', choices: [], prompt_filter_results }, { prompt_filter_results }])(
    "Azure's first chunk holds only its filter's report: %#",
    (first) => {
      const answer = chunk({ content: 'Six' }, { finish_reason: 'stop', content_filter_results: verdict(false) });
      expect(record([first, answer], 'azure')).toEqual(healthy(SAYS_SIX));
    },
  );

  test("Azure's report is kept if it flags something", () => {
    const stopped = chunk({}, { finish_reason: 'content_filter', content_filter_results: verdict(true) });
    expect(record([chunk({ content: 'Six' }), stopped], 'azure')).toEqual(
      healthy(SAYS_SIX, ['content_filter_results', verdict(true)]),
    );
  });
});

describe("Anthropic's Messages", () => {
  const SIX = [
    { type: 'text', text: '' },
    { type: 'text_delta', text: 'Six' },
  ];
  const block = (index, [content_block, ...deltas], stop = {}) => [
    { type: 'content_block_start', index, content_block },
    ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
    { type: 'content_block_stop', index, ...stop },
  ];
  const around = (frames, delta = {}) => [
    { type: 'message_start', message: { id: 'm', model: 'first' } },
    ...frames,
    { type: 'message_delta', delta },
    { type: 'message_stop' },
  ];
  const message = (...blocks) => around(blocks.flatMap((each, index) => block(index, each)));
  const json = (partial_json) => ({ type: 'input_json_delta', partial_json });

  test('what Bedrock and Vertex add does no harm', () => {
    const frames = message(SIX).with(-1, { type: 'message_stop', 'amazon-bedrock-invocationMetrics': { latency: 9 } });
    expect(record([{ type: 'vertex_event' }, ...frames])).toEqual(healthy(SAYS_SIX));
  });

  test.each([
    { type: 'mcp_tool_listing', mcp_server_name: 'tides', tools: [{ name: 'high_tide' }] },
    { type: 'container_upload', file_id: 'file_1' },
  ])('$type is kept whole, in its place', (given) =>
    expect(record(message([given], SIX))).toEqual(healthy([given.type, given], SAYS_SIX)),
  );

  test("a new block's deltas stay with it, and their pieces of text are joined", () => {
    const [given, ray] = [
      { type: 'robot_use', input: {} },
      { type: 'ray_delta', ray: 'x' },
    ];
    expect(record(message([given, json('{"a"'), json(':1}'), ray, ray]))).toEqual(
      healthy(['robot_use', given, json('{"a":1}'), ray, ray]),
    );
  });

  test('a new delta of a known block is kept, and degrades the seal, since it may have changed the text', () => {
    const edit = { type: 'text_edit_delta', text: 'Seven' };
    expect(record(message([...SIX, edit]))).toEqual({
      content: [SAYS_SIX, ['text', { type: 'text' }, edit]],
      degraded: true,
    });
  });

  test("a refusal's explanation is a refusal", () => {
    const stop_details = { type: 'refusal', category: 'cyber', explanation: 'Not that.' };
    expect(record(around([], { stop_reason: 'refusal', stop_details }))).toEqual(
      healthy(['message', { role: 'assistant', text: '', refusal: 'Not that.' }], ['stop_details', stop_details]),
    );
  });

  test('a fallback takes the index of the block that it cut short', () => {
    const fallback = { type: 'fallback', to: { model: 'second' } };
    const cut = block(0, [{ type: 'tool_use', id: 't', name: 'f', input: {} }, json('{"a')], { incomplete: true });
    expect(record(around([...cut, ...block(0, [fallback]), ...block(1, SIX)]))).toEqual(
      healthy(['tool_call', { call_id: 't', name: 'f', arguments: '{"a' }], ['fallback', fallback], SAYS_SIX),
    );
  });
});

describe('the Responses API', () => {
  const frame = (type, fields = {}) => ({ type: `response.${type}`, ...fields });
  const created = frame('created', { response: { id: 'r' } });
  const completed = (...output) => frame('completed', { response: { id: 'r', output } });
  const added = (item, output_index = 0) => frame('output_item.added', { output_index, item });
  const saying = (text, id = undefined) => ({ type: 'message', id, content: [{ type: 'output_text', text }] });
  const says = (text) => ['message', { role: 'assistant', text }];

  test.each([
    { type: 'program', id: 'p', call_id: 'c', code: 'tide()', fingerprint: 'f' },
    { type: 'additional_tools', id: 'a', role: 'developer', tools: [{ type: 'web_search' }] },
    { type: 'mcp_approval_response', id: 'm', approval_request_id: 'r', approve: false },
    { type: 'reasoning_deadline', id: 'd', deadline: 'soon', reason: 'activated' },
    { type: 'current_time_reminder', id: 't', current_time: '06:00' },
    { type: 'configuration_update', id: 'u', reasoning: { effort: 'low' } },
  ])('$type is kept whole, once, in its place', (item) => {
    const frames = [added({ type: item.type, id: item.id }), frame('output_item.done', { output_index: 0, item })];
    expect(record([created, ...frames, completed(item, saying('Six'))])).toEqual(healthy([item.type, item], SAYS_SIX));
  });

  test("a new item's frames stay with it, and their pieces of text are joined", () => {
    const piece = (delta) => frame('program_code.delta', { output_index: 0, delta });
    const frames = ['ti', 'de()'].map((text, sequence_number) => ({ ...piece(text), sequence_number }));
    expect(record([created, added({ type: 'program' }), ...frames])).toEqual(
      healthy(['program', { type: 'program' }, piece('tide()')]),
    );
  });

  test('a new part leaves the rest of its message translated', () => {
    const part = { type: 'output_hologram', shape: 'wave' };
    const item = { type: 'message', content: [part, ...saying('Six').content] };
    expect(record([created, completed(item)])).toEqual(healthy(SAYS_SIX, [part.type, part]));
  });

  test('a new frame about a known item is kept, and degrades the seal', () => {
    const edit = frame('output_text.edited', { output_index: 0, text: 'Seven' });
    expect(record([created, added(saying('Six')), edit, completed()])).toEqual({
      content: [SAYS_SIX, ['message', { type: 'message' }, edit]],
      degraded: true,
    });
  });

  test('what a built-in tool streams is kept only if its item never completes', () => {
    const [call, piece] = [
      { type: 'shell_call', call_id: 's' },
      frame('shell_call_command.delta', { output_index: 0, delta: 'ls' }),
    ];
    const frames = [created, added(call), frame('compaction.compacting', { output_index: 0 }), piece];
    const called = (text) => ['tool_call', { call_id: 's', name: 'shell', arguments: text }];
    const cutShort = healthy(called('{}'), ['shell', { type: 'shell' }, piece]);
    expect(record(frames)).toEqual(cutShort);
    expect(record([...frames, completed({ ...call, status: 'incomplete' })])).toEqual(cutShort);
    expect(record([...frames, completed({ ...call, action: 'ls' })])).toEqual(healthy(called('{"action":"ls"}')));
  });

  test.each([
    ['by its id', 'b'],
    ['by its content', 'new'],
  ])('the one message of two in the final output is known %s', (_how, id) => {
    const frames = [created, added(saying('One', 'a')), added(saying('Two', 'b'), 1), completed(saying('Two', id))];
    expect(record(frames)).toEqual(healthy(says('One'), says('Two')));
  });

  test('items that come only as they end, with no index, do not replace each other', () => {
    const frames = ['One', 'Two'].map((text) => frame('output_item.done', { item: saying(text) }));
    expect(record([created, ...frames, completed()])).toEqual(healthy(says('One'), says('Two')));
  });

  test('streamed text that the finished item lacks is kept beside it', () =>
    expect(record([created, added(saying('Five')), completed(saying('Six'))])).toEqual(
      healthy(SAYS_SIX, ['replaced', 'Five']),
    ));

  test('output that came only in a report of progress is kept', () =>
    expect(record([created, frame('in_progress', { response: { output: [saying('Six')] } })])).toEqual(
      healthy(SAYS_SIX),
    ));

  test('an error and a different one in the failed response are both kept', () => {
    const failed = frame('failed', { response: { error: { message: 'Second' } } });
    expect(record([created, { type: 'error', message: 'First' }, failed])).toEqual(
      healthy(['error', { message: 'First' }], ['error', { message: 'Second' }]),
    );
  });
});

describe('Chat Completions', () => {
  const image = { type: 'image_url', image_url: { url: 'data:,' } };
  const call = { index: 0, id: 'a', type: 'mcp', mcp: { server: 'tides' } };

  test.each([
    ['a field of a delta', [chunk({ content: 'Six', images: [image] })], ['images', [image]]],
    ['a field in pieces', [chunk({ content: 'Six', plan: 'Lo' }), chunk({ plan: 'ok' })], ['plan', 'Look']],
    ['a part of the content', [chunk({ content: [image, { type: 'text', text: 'Six' }] })], ['image_url', image]],
    ['a call', [chunk({ content: 'Six', tool_calls: [call] })], ['mcp', call]],
    ['audio', [chunk({ audio: { transcript: 'Six', data: 'AA' } })], ['audio', { transcript: 'Six', data: 'AA' }]],
    [
      'a field of every chunk',
      ['S', 'ix'].map((content) => ({ ...chunk({ content }), videos: ['a'], elapsed: 0.1234567890123456 })),
      ['videos', ['a']],
    ],
  ])('keeps %s that is new', (_what, frames, kept) => expect(record(frames)).toEqual(healthy(SAYS_SIX, kept)));

  test('a whole message that goes beyond the deltas completes them', () =>
    expect(record([chunk({ content: 'S' }), chunk({}, { message: { content: 'Six' } })])).toEqual(healthy(SAYS_SIX)));

  test('a later choice that was cut short says so', () => {
    const frames = [chunk({ content: 'Six' }), chunk({}, { index: 1, finish_reason: 'content_filter' })];
    expect(record(frames)).toEqual(healthy(SAYS_SIX, ['finish_reason', 'content_filter']));
  });

  test("an error keeps the gateway's details", () => {
    const error = { message: 'Provider returned error', code: 502, metadata: { raw: 'Quota used up' } };
    const details = '{"metadata":{"raw":"Quota used up"}}';
    expect(record([{ error }])).toEqual(healthy(['error', { message: error.message, code: '502', details }]));
  });
});
