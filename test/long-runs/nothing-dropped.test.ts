// Each piece of content that goes into a run is a word that is used once, so the record can be searched for it.
import { expect, test } from 'vitest';
import { withSeed } from '../harness/random.js';
import { sealInMemory } from './seal-in-memory.js';
import { stored } from './streams.js';

const WORD = /w\d{5}/g;
const wordsIn = (value) => JSON.stringify(value).match(WORD) ?? [];

/** Each format gives one response's frames. `word` gives a new word, and `say` one that is part of the answer's text. */
function anthropic(random, word, say) {
  const text = () => ({ type: 'text_delta', text: say() });
  const json = () => ({ type: 'input_json_delta', partial_json: word() });
  const blocks = [
    () => [{ type: 'text', text: '' }, text(), { type: 'citations_delta', citation: { url: word() } }, text()],
    () => [
      { type: 'text', text: '', footnote: word() },
      { ...text(), aside: word() },
    ],
    () => [
      { type: 'thinking', thinking: word() },
      { type: 'signature_delta', signature: word() },
    ],
    () => [{ type: 'tool_use', id: 't', name: word(), input: { given: word() } }, json(), json()],
    () => [{ type: 'web_fetch_tool_result', tool_use_id: 't', content: { page: word() }, warning: word() }],
    () => [{ type: 'compaction', content: word(), signature: word(), tool_changes: [{ name: word() }] }],
    () => [{ type: 'fallback', to: { model: 'second' }, trigger: { type: 'refusal', category: word() } }],
    () => [{ type: 'mcp_tool_listing', mcp_server_name: word(), tools: [{ name: word() }] }],
    () => [{ type: 'hologram', shape: word() }, json(), json(), { type: 'hologram_delta', ray: word() }],
  ];
  const stop_details = () => ({ type: 'refusal', category: word(), explanation: word() });
  return [
    { type: 'message_start', message: { id: 'm', content: [] } },
    ...random.some(blocks, 1, 4).flatMap((make, index) => {
      const [content_block, ...deltas] = make();
      return [
        { type: 'content_block_start', index, content_block },
        ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
        { type: 'content_block_stop', index },
      ];
    }),
    { type: 'message_delta', delta: { stop_reason: 'refusal', stop_details: stop_details() } },
    { type: 'message_stop' },
  ];
}

function chat(random, word, say) {
  const id = `c${random.int(0, 1e9)}`;
  const choice = (fields) => ({ id, choices: [{ index: 0, ...fields }] });
  const delta = (fields) => choice({ delta: fields });
  const chunks = [
    () => delta({ content: say() }),
    () =>
      delta({
        content: [
          { type: 'text', text: say(), note: word() },
          { type: 'hologram', shape: word() },
        ],
      }),
    () => delta({ content: say(), text: word(), content_list: [{ type: 'image', url: word() }] }),
    () => delta({ refusal: word(), annotations: [{ url: word() }] }),
    () => delta({ reasoning: word(), cot_summary: word(), thinking_blocks: [{ type: 'thinking', thinking: word() }] }),
    () => delta({ images: [{ url: word() }], audio: { data: word() }, whisper: word() }),
    () => delta({ provider_specific_fields: { web_search_results: [word()] } }),
    () => delta({ tool_calls: [{ index: 0, id: 'a', function: { name: word(), arguments: word() } }] }),
    () => delta({ tool_calls: [{ index: 1, id: 'b', type: 'mcp', mcp: { input: word() } }] }),
    () => delta({ executed_tools: [{ index: 0, type: 'search', output: word(), search_results: [word()] }] }),
    () => ({ ...delta({}), citations: [word()], search_results: [{ url: word() }], related_questions: [word()] }),
    () => ({ id, choices: [], citations: [word()] }),
    () => choice({ messages: [{ text: word() }] }),
    () => choice({ content_filter_results: { [word()]: { filtered: true } } }),
    () => choice({ delta: { content: say() }, message: { content: word(), refusal: word() } }),
  ];
  const frames = random.some(chunks, 1, 6).map((make) => make());
  return [delta({ role: 'assistant' }), ...frames, choice({ delta: {}, finish_reason: 'stop' }), '[DONE]'];
}

function responses(random, word, say) {
  const frame = (type, fields) => ({ type: `response.${type}`, ...fields });
  const part = (text) => ({ type: 'output_text', text });
  const items = [
    (text = say()) => [{ type: 'message' }, [frame('output_text.delta', { delta: text })], { content: [part(text)] }],
    (text = say()) => [{ type: 'message' }, [frame('output_text.delta', { delta: text })], { content: [part('')] }],
    () => [
      { type: 'message' },
      [
        frame('content_part.added', { part: { type: 'hologram', shape: word() } }),
        frame('output_text.delta', { delta: word() }),
        frame('output_text.annotation.added', { annotation: { url: word() } }),
        frame('refusal.done', { refusal: word() }),
      ],
      {},
    ],
    () => [{ type: 'reasoning' }, [frame('reasoning_text.delta', { delta: word() })], { summary: [part(word())] }],
    () => [
      { type: 'function_call', call_id: 'f', name: word(), purpose: word() },
      [frame('function_call_arguments.delta', { delta: word() })],
      { arguments: word() },
    ],
    () => [{ type: 'mcp_call', name: word(), arguments: word() }, [], { error: word(), output: word() }],
    () => [{ type: 'oracle_call_output', call_id: 'o', prophecy: word() }, [], {}],
    (command = word()) => [
      { type: 'shell_call', call_id: 's' },
      [frame('shell_call_command.delta', { delta: command })],
      { action: { commands: [command] } },
    ],
    () => [{ type: 'program', call_id: 'p' }, [frame('program_code.delta', { delta: word() })], { code: word() }],
    () => [{ type: 'additional_tools', tools: [{ name: word() }] }, [frame('audio.delta', { delta: word() })], {}],
  ];
  const [hasIndexes, keepsIds] = [random.chance(0.7), random.chance(0.7)];
  const output = [];
  const streamed = random.some(items, 1, 4).flatMap((make, index) => {
    const [begun, frames, ending] = make();
    const [id, place] = [`item${index}`, hasIndexes ? { output_index: index } : {}];
    if (random.chance(0.7)) output.push({ id: keepsIds ? id : `new${index}`, ...begun, ...ending });
    return [
      frame('output_item.added', { ...place, item: { id, ...begun } }),
      ...frames.map((each) => ({ ...each, ...place, item_id: id })),
      frame('output_item.done', { ...place, item: { id, ...begun, ...ending } }),
    ];
  });
  return [frame('created', { response: { id: 'r' } }), ...streamed, frame('completed', { response: { output } })];
}

const notStreamed = (random, word, say) => [
  random.pick([
    () => ({ type: 'message', role: 'assistant', model: 'm', content: [{ type: 'text', text: say() }] }),
    () => ({ object: 'response', status: 'completed', usage: {}, output: [{ type: 'program', code: word() }] }),
    () => ({ choices: [{ message: { role: 'assistant', content: say() }, finish_reason: 'stop' }] }),
  ])(),
];

const failure = (random, word) =>
  random.pick([
    () => ({ type: 'error', error: { type: 'overloaded_error', message: word() } }),
    () => ({ type: 'error', code: 'server_error', message: word(), param: word() }),
    () => ({ error: { message: word(), metadata: { raw: word() } } }),
    () => ({ error: { reason: word() } }),
    () => ({ error: word(), choices: [{ error: { message: word() } }] }),
  ])();

const foreign = (random, word) =>
  random.pick([
    () => ({ candidates: [{ content: { parts: [{ text: word() }] } }] }),
    () => ({ contentBlockDelta: { delta: { text: word() } } }),
    () => ({ output: { text: word() }, usage: { input_tokens: 1 } }),
    () => ({ answer: word(), usage: { prompt_tokens: 1 }, error: 'Slow down' }),
    () => ({ type: 'finish', text: word() }),
    () => ({ type: 'data-answer', data: word() }),
    () => word(),
  ])();

/** A run of several responses, of which some break off and some come as deltas only. */
function randomRun(random) {
  let count = 0;
  const word = () => `w${String(count++).padStart(5, '0')}`;
  const [frames, deltas, said] = [[], [], new Set()];
  const say = (text = word()) => said.add(text) && text;
  const ends = {};
  const send = (channel, text) => {
    deltas.push([channel, (ends[channel] ??= 0), text]);
    ends[channel] += text.length;
  };
  for (let left = random.int(1, 3); left > 0; left--) {
    let given = random.pick([anthropic, chat, responses, notStreamed])(random, word, say);
    if (random.chance(0.3)) given = [...given.slice(0, random.int(1, given.length)), failure(random, word)];
    frames.push(...stored(random.pick(['openai', 'anthropic', 'Azure', 'my gateway']), given));
    if (random.chance(0.7)) for (const text of new Set(wordsIn(given))) if (said.has(text)) send('text', text);
    if (random.chance(0.3)) send(random.pick(['text', 'thinking', 'notes']), word());
  }
  const steps = random.some([{}, { call_id: 't' }, { call_id: 'none' }], 0, 3).map((data, index) => ({
    index,
    name: word(),
    status: random.pick(['running', 'success', 'error']),
    data: { ...data, output: word() },
  }));
  return { frames, deltas, steps, word };
}

function sealOf({ frames, deltas, steps }) {
  const { items, degraded } = sealInMemory(frames, { deltas, steps });
  const kept = new Set(wordsIn(items));
  return { degraded, dropped: [...new Set(wordsIn([frames, deltas, steps]))].filter((word) => !kept.has(word)) };
}

const forRuns = (check) =>
  withSeed((random) => {
    for (let round = 0; round < 300; round++) check(randomRun(random), random);
  });

test('all that comes in a known format is in the record, whatever the provider is called', () =>
  forRuns((run) => expect(sealOf(run).dropped, JSON.stringify(run)).toEqual([])));

test('a frame of an unknown format degrades the seal, and costs no other content', () =>
  forRuns((run, random) => {
    const frame = foreign(random, run.word);
    const [odd] = stored(random.pick(['gemini', run.frames[0].provider]), [frame]);
    const frames = run.frames.toSpliced(random.pick([0, run.frames.length]), 0, odd);
    expect(sealOf({ ...run, frames }), JSON.stringify(frames)).toEqual({ degraded: true, dropped: wordsIn(frame) });
  }));

test('when any type is new or any field is malformed, nothing is dropped from a healthy seal', () =>
  forRuns((run, random) => {
    const spoil = (key, value) => {
      if (key === 'type' && random.chance(0.05)) return `${value}_v2`;
      return ['delta', 'text', 'content', 'error'].includes(key) && random.chance(0.02) ? [[value]] : value;
    };
    const frames = run.frames.map((each) => ({ ...each, frame: JSON.stringify(JSON.parse(each.frame), spoil) }));
    const { degraded, dropped } = sealOf({ ...run, frames });
    expect(degraded ? [] : dropped, JSON.stringify(frames)).toEqual([]);
  }));
