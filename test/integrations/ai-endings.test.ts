// Each way in which a call of `streamText` can end, and what its run, its steps and its seal then say.
import { APICallError, Output, stepCountIs, tool } from 'ai';
import { MockLanguageModelV3 } from 'ai/test';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { recordChat, recordStreamText } from '#client/ai';
import { waitFor } from '../harness/index.js';
import { useDeployment } from '../harness/vitest.js';
import { input, IS_7, setUpApp } from './ai-app.js';
import { USAGE } from './ai-model.js';

const deployment = useDeployment({ shared: true });

const TEXT = [
  { type: 'text-start', id: 't' },
  { type: 'text-delta', id: 't', delta: 'Half' },
];
const ANSWER = [...TEXT, { type: 'text-end', id: 't' }];
const finish = (unified, raw = unified) => ({ type: 'finish', finishReason: { unified, raw }, usage: USAGE });
const DONE = [...ANSWER, finish('stop')];
const failure = (message) => ({ type: 'error', error: new Error(message) });
const call = (more = {}) => ({ type: 'tool-call', toolCallId: 'c', toolName: 'find', input: '{"order":7}', ...more });
const CALL = [call(), finish('tool-calls')];
const byProvider = (more) => [
  call({ providerExecuted: true, dynamic: true }),
  { type: 'tool-result', toolCallId: 'c', toolName: 'find', result: 'Found', ...more },
  ...DONE,
];

const withTool = (more, options = {}) => ({
  tools: { find: tool({ inputSchema: z.object({ order: z.number() }), ...more }) },
  stopWhen: stepCountIs(3),
  ...options,
});
const found = { execute: () => 'Found' };
const untilAborted = (signal) =>
  new Promise((_resolve, reject) => {
    if (signal.aborted) reject(signal.reason);
    signal.addEventListener('abort', () => reject(signal.reason));
  });
const hanging = { execute: (_input, { abortSignal }) => untilAborted(abortSignal) };
const raise = () => {
  throw new Error('Broken.');
};
const BUSY = new APICallError({
  message: 'Busy.',
  url: '',
  requestBodyValues: {},
  isRetryable: true,
  responseHeaders: { 'retry-after-ms': '1' },
});
const busy = () => Promise.reject(BUSY);
const output = Output.object({ schema: z.object({ total: z.number() }) });
const afterApproval = (approved) => ({
  prompt: [
    { role: 'user', content: 'Hi' },
    {
      role: 'assistant',
      content: [
        { type: 'tool-call', toolCallId: 'c', toolName: 'find', input: { order: 7 } },
        { type: 'tool-approval-request', approvalId: 'a', toolCallId: 'c' },
      ],
    },
    { role: 'tool', content: [{ type: 'tool-approval-response', approvalId: 'a', approved }] },
  ],
});

/** Each reply is for one call of the model: a function that throws, or parts, among which a function is awaited. */
function modelOf(replies) {
  let count = 0;
  async function* partsOf(reply, signal) {
    for (const part of reply) {
      if (typeof part === 'function') await part(signal);
      else yield part;
    }
  }
  return new MockLanguageModelV3({
    async doStream({ abortSignal }) {
      const reply = replies[count++];
      if (typeof reply === 'function') await reply(abortSignal);
      return { stream: ReadableStream.from(partsOf(reply, abortSignal)) };
    },
  });
}

const running = ({ runs }) => waitFor('the run', async () => (await runs())[0]);
const cancel = async (app) => app.admin.post(`/v1/runs/${(await running(app)).id}/cancel`, {});
const toolRuns = async (app) => {
  const path = `/v1/runs/${(await running(app)).id}/steps`;
  await waitFor('the tool', async () => (await app.admin.get(path)).body.steps[0]?.status === 'running');
};
const timeUp = ({ own }) => own.abort(new DOMException('Time is up.', 'TimeoutError'));

const success = (code = undefined) => ({ status: 'success', code });
const cancelled = { status: 'cancelled' };
const error = (text, code = undefined) => ({ status: 'error', error: expect.stringContaining(text), code });

const OF_BOTH = {
  'the model stops': { replies: [DONE], run: success() },
  'the token limit': { replies: [[...ANSWER, finish('length')]], run: success('length') },
  "a reason of the provider's own": { replies: [[...ANSWER, finish('other', 'pause_turn')]], run: success('other') },
  'a content filter': { replies: [[finish('content-filter', 'SAFETY')]], run: error('SAFETY', 'content-filter') },
  'the finish reason `error`': {
    replies: [[{ ...input('ai-finish-reason-error').part, usage: USAGE }]],
    run: error('MALFORMED_FUNCTION_CALL', 'error'),
  },
  'a stream that closes in mid-answer': { replies: [TEXT], run: error('ended before', 'interrupted') },
  'a stream that closes with nothing': { replies: [[]], run: error('No output generated') },
  'a stream that breaks': { replies: [[...TEXT, raise]], run: error('Broken.') },
  'errors, and then more of the answer': {
    replies: [[...TEXT, failure('First.'), failure('Second.'), TEXT[1], ANSWER[2], finish('stop')]],
    run: error('First.'),
  },
  'a refused request': { replies: [raise], run: error('Broken.') },
  'a retry that works': { replies: [busy, DONE], run: success() },
  'retries that are used up': { replies: [busy, busy, busy], run: error('Failed after 3 attempts') },
  'an invalid prompt': { options: { prompt: [] }, run: error('must not be empty') },

  'a cancel': { replies: [[...TEXT, untilAborted]], act: cancel, run: cancelled },
  'a cancel before the first byte': { replies: [untilAborted], act: cancel, run: cancelled },
  'a cancel that the model answers by closing its stream': {
    replies: [[...TEXT, (signal) => untilAborted(signal).catch(() => {})]],
    act: cancel,
    run: cancelled,
  },
  "the caller's signal": {
    replies: [[...TEXT, untilAborted]],
    act: ({ own }) => own.abort(new Error('Enough.')),
    run: cancelled,
  },
  'a signal that was aborted before': {
    replies: [untilAborted],
    options: { abortSignal: AbortSignal.abort() },
    run: cancelled,
  },
  "the timeout of the caller's signal": {
    replies: [[...TEXT, untilAborted]],
    act: timeUp,
    run: error('Time is up.', 'timeout'),
  },
  "the SDK's timeout": {
    replies: [[...TEXT, untilAborted]],
    options: { timeout: 20 },
    run: error('timeout', 'timeout'),
  },
  "the SDK's timeout between chunks": {
    replies: [[...TEXT, untilAborted]],
    options: { timeout: { chunkMs: 20 } },
    run: error('timeout', 'timeout'),
  },
  'a transform that stops the stream': {
    replies: [DONE],
    options: {
      experimental_transform: ({ stopStream }) =>
        new TransformStream({
          transform: (part, out) => (part.type === 'text-delta' ? stopStream() : out.enqueue(part)),
        }),
    },
    run: cancelled,
  },

  'a tool that works': { replies: [CALL, DONE], options: withTool(found), run: success(), steps: ['success'] },
  'a tool that reports as it goes': {
    replies: [CALL, DONE],
    options: withTool({
      async *execute() {
        yield* ['Looking', 'Found'];
      },
    }),
    run: success(),
    steps: ['success'],
  },
  'the limit of steps, with one id for every call': {
    replies: [CALL, CALL, CALL],
    options: withTool(found),
    run: success(),
    steps: ['success', 'success', 'success'],
  },
  'a tool that throws': {
    replies: [CALL, DONE],
    options: withTool({ execute: raise }),
    run: success(),
    steps: ['error'],
  },
  'invalid input': {
    replies: [[call({ input: '{' }), CALL[1]], DONE],
    options: withTool(found),
    run: success(),
    steps: ['error'],
  },
  'a tool that does not exist': {
    replies: [[call({ toolName: 'x'.repeat(300) }), CALL[1]], DONE],
    options: withTool(found),
    run: success(),
    steps: ['error'],
  },
  'a tool of the browser': { replies: [CALL], options: withTool({}), run: success() },
  'a call that waits for approval': {
    replies: [CALL],
    options: withTool({ ...found, needsApproval: true }),
    run: success(),
  },
  'an approved call': {
    replies: [DONE],
    options: withTool({ ...found, needsApproval: true }, afterApproval(true)),
    run: success(),
    steps: ['success'],
  },
  'a denied call': {
    replies: [DONE],
    options: withTool({ ...found, needsApproval: true }, afterApproval(false)),
    run: success(),
    steps: ['cancelled'],
  },
  "a provider's tool": { replies: [byProvider({})], run: success(), steps: ['success'] },
  "a provider's tool that fails": { replies: [byProvider({ isError: true })], run: success(), steps: ['error'] },
  'a failure after a tool': {
    replies: [CALL, raise],
    options: withTool(found),
    run: error('Broken.'),
    steps: ['success'],
  },
  'a cancel in a tool': {
    replies: [CALL],
    options: withTool(hanging),
    act: (app) => toolRuns(app).then(() => cancel(app)),
    run: cancelled,
    steps: ['cancelled'],
  },
  'a timeout in a tool': {
    replies: [CALL],
    options: withTool(hanging),
    act: (app) => toolRuns(app).then(() => timeUp(app)),
    run: error('Time is up.', 'timeout'),
    steps: ['error'],
  },

  'structured output': {
    replies: [[TEXT[0], { ...TEXT[1], delta: '{"total":7}' }, ANSWER[2], finish('stop')]],
    options: { output },
    run: success(),
  },
  'structured output that does not parse': {
    replies: [DONE],
    options: { output },
    run: error('No object generated', 'invalid-output'),
  },
  'structured output that the limit of steps cuts off': {
    replies: [CALL, CALL, CALL],
    options: withTool(found, { output }),
    run: error('No object generated', 'invalid-output'),
    steps: ['success', 'success', 'success'],
  },
  'structured output that waits for an approval': {
    replies: [CALL],
    options: withTool({ ...found, needsApproval: true }, { output }),
    run: success(),
  },

  'callbacks whose errors the SDK ignores': {
    replies: [CALL, DONE],
    options: withTool(found, {
      onChunk: raise,
      onStepFinish: raise,
      onFinish: raise,
      experimental_onToolCallStart: raise,
      experimental_onToolCallFinish: raise,
    }),
    run: success(),
    steps: ['success'],
  },
  'a `prepareStep` that throws': { options: { prepareStep: raise }, run: error('Broken.') },
  'a `stopWhen` that throws': {
    replies: [CALL],
    options: withTool(found, { stopWhen: raise }),
    run: error('Broken.'),
    steps: ['success'],
  },
  'a `needsApproval` that throws': {
    replies: [CALL],
    options: withTool({ ...found, needsApproval: raise }),
    run: error('Broken.'),
  },
};

const OF_7 = {
  'the finish reason `interrupted`': {
    replies: [[...ANSWER, finish('interrupted')]],
    run: error('ended before', 'interrupted'),
  },
  'a stream that is tried again': {
    replies: [[...TEXT, { type: 'error', error: BUSY }], DONE],
    options: { streamRetries: 1 },
    run: success(),
  },
  'a call that a rule approves': {
    replies: [CALL, DONE],
    options: withTool(found, { toolApproval: { find: 'approved' } }),
    run: success(),
    steps: ['success'],
  },
  'a call that a rule denies': {
    replies: [CALL, DONE],
    options: withTool(found, { toolApproval: { find: 'denied' } }),
    run: success(),
    steps: ['cancelled'],
  },
  "a tool's own timeout": {
    replies: [CALL, DONE],
    options: withTool(hanging, { timeout: { toolMs: 10 } }),
    run: success(),
    steps: ['error'],
  },
  'a custom part': { replies: [[{ type: 'custom', kind: 'mock.note' }, ...DONE]], run: success() },
};

async function expectEnding(app, { run, steps = [] }) {
  const { status, code, error: text } = await app.ended();
  expect({ status, code: code ?? undefined, error: text ?? undefined }).toEqual(run);
  const recorded = await app.steps();
  expect(recorded.map((step) => step.status)).toEqual(steps);
  for (const step of recorded) expect(step.data.output).toBe(step.status === 'success' ? 'Found' : undefined);
  const { seal, events } = await app.sealed();
  expect(seal).toMatchObject({ degraded: false, unknown_frames: 0 });
  const results = events.filter(({ kind }) => kind === 'tool_result');
  expect(results.map(({ data }) => !data.is_error)).toEqual(steps.map((each) => each === 'success'));
  expect(app.failures).toEqual([]);
}

describe.concurrent('a call that nobody reads', () => {
  test.for(Object.entries({ ...OF_BOTH, ...(IS_7 && OF_7) }))('ends with %s', async ([, ending]) => {
    const app = { ...(await setUpApp(deployment)), own: new AbortController() };
    const defaults = { model: modelOf(ending.replies), prompt: 'Hi', abortSignal: app.own.signal, onError() {} };
    recordStreamText(app.runfeed, {}, { ...defaults, ...ending.options });
    await ending.act?.(app);
    await expectEnding(app, ending);
  });

  test('ends with options that `streamText` throws on', async () => {
    const app = await setUpApp(deployment);
    const options = { model: app.model, prompt: 'Hi', maxOutputTokens: 0 };
    expect(() => recordStreamText(app.runfeed, {}, options)).toThrow('maxOutputTokens');
    expect(await app.ended()).toMatchObject({ status: 'error', error: expect.stringContaining('maxOutputTokens') });
  });

  test('has a successful step for a tool that ignored the cancel and did its work', async () => {
    const app = await setUpApp(deployment);
    let [signal, succeed] = [];
    const execute = (_input, { abortSignal }) => new Promise((resolve) => ([signal, succeed] = [abortSignal, resolve]));
    recordStreamText(app.runfeed, {}, { model: modelOf([CALL]), prompt: 'Hi', ...withTool({ execute }) });
    await toolRuns(app);
    await cancel(app);
    // Only version 7 ends a call without waiting for its tools.
    await (IS_7 ? app.ended() : waitFor('the abort', () => signal.aborted));
    succeed('Found');
    await waitFor('the step to succeed', async () => (await app.steps())[0].status === 'success');
    expect(await app.steps()).toMatchObject([{ status: 'success', data: { output: 'Found' } }]);
    expect((await app.ended()).status).toBe('cancelled');
  });
});

describe.concurrent("a chat's turn", () => {
  const chat = { id: 'chat', messages: [{ id: 'q', role: 'user', parts: [{ type: 'text', text: 'Hi' }] }] };
  const masked = error('An error occurred.');

  test.for([
    ['a browser that has left', { replies: [DONE], run: success() }],
    ['the finish reason `error`', OF_BOTH['the finish reason `error`']],
    [
      'output that does not parse',
      { replies: [DONE], options: { output }, run: { ...masked, code: 'invalid-output' } },
    ],
    ['a `ui.onFinish` that throws', { replies: [DONE], ui: { onFinish: raise }, run: masked }],
    ['a `ui.onError` that throws', { replies: [raise], ui: { onError: raise }, run: masked }],
  ])('ends with %s', async ([, { replies, options, ui, ...ending }]) => {
    const app = await setUpApp(deployment);
    const call = { model: modelOf(replies), prompt: 'Hi', onError() {}, ...options };
    await recordChat(app.runfeed, { chat, ui }, call).cancel();
    await expectEnding(app, ending);
  });

  test('ends with a `ui.messageMetadata` that throws, which aborts the model call', async () => {
    const app = await setUpApp(deployment);
    const ui = { messageMetadata: ({ part }) => part.type === 'text-delta' && raise() };
    recordChat(app.runfeed, { chat, ui }, { model: app.model, prompt: 'Hi' });
    await (await app.calls.next()).say('Half').aborted();
    await expectEnding(app, { run: masked });
  });
});
