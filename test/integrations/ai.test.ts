import { Chat } from '@ai-sdk/react';
import {
  convertToModelMessages,
  createUIMessageStreamResponse,
  lastAssistantMessageIsCompleteWithToolCalls,
  stepCountIs,
  tool,
} from 'ai';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { Runfeed } from '../../libs/client/src/index.js';
import { recordChat, recordStreamText, RunfeedChatTransport } from '../../libs/client/src/integrations/ai/index.js';
import { translate } from '../../libs/long-runs/src/seals/translate.js';
import { findChromium, launchChromium } from '../harness/chromium.js';
import { guide } from '../harness/guide.js';
import { freePort, TcpProxy, waitFor } from '../harness/index.js';
import { useDeployment } from '../harness/vitest.js';
import { stored } from '../long-runs/streams.js';
import { runChatGuide } from './ai-guide.js';
import { mockModel } from './ai-model.js';

const port = await freePort();
const deployment = useDeployment({ roles: ['serve'], env: { RUNFEED_CORS_ORIGINS: `http://127.0.0.1:${port}` } });
beforeAll(findChromium, 300_000);

const eventually = (read) => expect.poll(read, { interval: 10 });
const brief = (items) => items.map(({ kind, data: { provider: _provider, ...data } }) => [kind, data]);

async function proxied() {
  const proxy = await TcpProxy.before(deployment.services[0].url);
  onTestFinished(() => proxy.close());
  return Object.assign(proxy, { origin: new URL(proxy.url).origin });
}

/** A workspace, a mock model, and a server's client that reaches Runfeed through `link`. */
async function setUp(options = {}) {
  const [admin, link] = await Promise.all([deployment.operator.createWorkspace(), proxied()]);
  const failures = [];
  const onTrackError = (error) => failures.push(error);
  const runfeed = new Runfeed({ url: link.origin, key: admin.key.secret, onTrackError, ...options });
  const runs = async () => (await admin.get('/v1/runs')).body.runs.toReversed();
  const ended = (index = 0) =>
    waitFor('the run to end', async () => (await runs()).find((run, at) => at === index && run.status !== 'running'));
  const sealed = async (index = 0) => {
    const path = `/v1/runs/${(await ended(index)).id}/canonical`;
    await waitFor('the seal', async () => (await admin.get(path)).body.seal);
    return (await admin.get(path)).body;
  };
  return { admin, link, runfeed, failures, runs, ended, sealed, ...mockModel() };
}

describe('recordStreamText', () => {
  test('records reasoning, text, tools and usage though nobody reads them, and keeps the callbacks', async () => {
    const { runfeed, model, calls, sealed, ended, admin, failures } = await setUp();
    const callbacks = {
      onFinish: vi.fn(),
      experimental_onToolCallStart: vi.fn(),
      experimental_onToolCallFinish: vi.fn(),
    };
    const tools = { find: tool({ inputSchema: z.object({ order: z.number() }), execute: () => ({ ships: 'today' }) }) };
    const options = { model, prompt: 'Where is it?', tools, stopWhen: stepCountIs(2), ...callbacks };
    const result = recordStreamText(runfeed, { name: 'support' }, options);
    const first = await calls.next();
    first.write({ type: 'reasoning-start', id: 'r' });
    first.write({ type: 'reasoning-delta', id: 'r', delta: 'Look it up.' });
    first.write({ type: 'reasoning-end', id: 'r' });
    first.use('find', { order: 7 });
    (await calls.next()).say('It ships ').say('today.').finish();

    const { events, seal } = await sealed();
    const counts = {
      input_tokens: 12,
      output_tokens: 9,
      cached_input_tokens: 5,
      cache_write_tokens: 0,
      reasoning_tokens: 3,
    };
    const usage = (stop_reason) => ['usage', { response_id: 'response-1', model: 'mock-1', stop_reason, ...counts }];
    expect(brief(events)).toEqual([
      ['reasoning', { text: 'Look it up.' }],
      ['tool_call', { call_id: 'call-find', name: 'find', arguments: '{"order":7}' }],
      usage('tool-calls'),
      ['tool_result', { call_id: 'call-find', text: '{"ships":"today"}' }],
      ['message', { role: 'assistant', text: 'It ships today.' }],
      usage('stop'),
    ]);
    expect(seal.degraded).toBe(false);
    const run = await ended();
    expect(run).toMatchObject({ status: 'success', source: 'ai', name: 'support' });
    expect((await admin.get(`/v1/runs/${run.id}/steps`)).body.steps).toMatchObject([
      { name: 'find', status: 'success', data: { input: { order: 7 }, output: { ships: 'today' } } },
    ]);
    expect(await result.text).toBe('It ships today.');
    for (const callback of Object.values(callbacks)) expect(callback).toHaveBeenCalledOnce();
    expect(failures).toEqual([]);
  });

  test.for([
    ['a cancel', { status: 'cancelled' }, async ({ admin, run }) => admin.post(`/v1/runs/${run.id}/cancel`, {})],
    ["the caller's signal", { status: 'cancelled' }, ({ own }) => own.abort()],
    ['a broken stream', { status: 'error', error: 'Reset.' }, ({ call }) => call.break(new Error('Reset.'))],
    [
      "the provider's error",
      { status: 'error', error: 'Overloaded.' },
      ({ call }) => (call.write({ type: 'error', error: new Error('Overloaded.') }), call.finish('error')),
    ],
  ])('%s ends the run, which keeps its text', async ([, outcome, act]) => {
    const { runfeed, model, calls, runs, ended, admin } = await setUp();
    const [own, onAbort] = [new AbortController(), vi.fn()];
    recordStreamText(runfeed, {}, { model, prompt: 'Hi', abortSignal: own.signal, onAbort, onError() {} });
    const call = (await calls.next()).say('Half');
    const run = await waitFor('the run', async () => (await runs())[0]);
    const store = runfeed.followRun(run.id);
    onTestFinished(store.subscribe(() => {}));
    await eventually(() => store.getSnapshot().runs[0]?.text.text).toBe('Half');
    await act({ admin, run, own, call });
    expect(await ended()).toMatchObject(outcome);
    expect([call.isAborted, onAbort.mock.calls.length > 0]).toEqual(Array(2).fill(outcome.status === 'cancelled'));
    await eventually(() => store.getSnapshot().runs[0].canonical).toMatchObject({ degraded: false });
    expect(store.getSnapshot().runs[0].canonical.items[0].data.text).toBe('Half');
  });

  test("the SDK's timeout, and options that it throws on, are errors", async () => {
    const { runfeed, model, ended } = await setUp();
    expect(() => recordStreamText(runfeed, {}, { model, prompt: 'Hi', maxOutputTokens: 0 })).toThrow('maxOutputTokens');
    expect((await ended()).error).toContain('maxOutputTokens');
    recordStreamText(runfeed, {}, { model, prompt: 'Hi', timeout: 20 });
    expect(await ended(1)).toMatchObject({ status: 'error', code: 'timeout' });
    expect(() => recordChat(runfeed, { chat: { messages: [] } }, { model, prompt: 'Hi' })).toThrow('`chat` must be');
    const chat = { id: 'x'.repeat(201), messages: [{ id: 'm', role: 'user', parts: [] }] };
    expect(() => recordChat(runfeed, { chat }, { model, prompt: 'Hi' })).toThrow('1 to 200 characters');
  });

  test('answers in full while Runfeed is silent, and holds only so much for it', async () => {
    const { runfeed, link, model, calls, failures } = await setUp({ retryForMs: 0 });
    link.goSilent();
    const result = recordStreamText(runfeed, {}, { model, prompt: 'Hi' });
    const call = await calls.next();
    const piece = 'a'.repeat(100_000);
    for (let count = 0; count < 100; count++) call.say(piece);
    call.finish();
    expect((await result.text).length).toBe(10_000_000);
    await eventually(() => failures.map(({ code }) => code)).toContain('queue_full');
  });
});

test('the dialect reads streamed input, sources, failed and denied calls, and notices a lost start', () => {
  const read = (frames) => translate(stored('ai-sdk', frames), []);
  const source = { type: 'source-url', sourceId: 's', url: 'https://example.com' };
  const translation = read([
    { type: 'tool-output-denied', toolCallId: 'a' },
    { type: 'start-step' },
    source,
    { type: 'text-start', id: 't' },
    { type: 'data-weather', data: 1 },
    { type: 'file', url: 'data:,', mediaType: 'text/plain' },
    { type: 'tool-input-available', toolCallId: 'b', toolName: 'find', input: {} },
    { type: 'tool-output-available', toolCallId: 'b', output: 1, preliminary: true },
    { type: 'tool-output-error', toolCallId: 'b', errorText: 'No.' },
    { type: 'tool-input-start', toolCallId: 'c', toolName: 'find' },
    { type: 'tool-input-delta', toolCallId: 'c', inputTextDelta: '{"or' },
    { type: 'abort' },
  ]);
  expect(translation).toMatchObject({ unknownFrames: 1, lacksStart: false, lacksEnd: false });
  expect(brief(translation.items)).toEqual([
    ['tool_result', { call_id: 'a', text: 'The call was not approved.', is_error: true }],
    ['message', { role: 'assistant', text: '', citations: JSON.stringify([source]) }],
    ['tool_call', { call_id: 'b', name: 'find', arguments: '{}' }],
    ['tool_call', { call_id: 'c', name: 'find', arguments: '{"or' }],
    ['usage', { stop_reason: 'abort' }],
    ['tool_result', { call_id: 'b', text: 'No.', is_error: true }],
  ]);
  expect(read([{ type: 'text-delta', id: 't', delta: 'x' }])).toMatchObject({ lacksStart: true, lacksEnd: true });
});

describe('the transport', () => {
  /** `open` gives the SDK's own chat, as one tab holds it. The route is called in this process. */
  async function setUpChat({ ui = undefined, tools = undefined } = {}) {
    const app = await setUp();
    const { token } = await new Runfeed({ url: app.link.origin, key: app.admin.key.secret }).createToken({
      subject: 'ann',
      can: ['cancel'],
    });
    const route = async (_url, { body, signal }) => {
      const chat = JSON.parse(body);
      const options = { model: app.model, messages: await convertToModelMessages(chat.messages), tools, onError() {} };
      const stream = recordChat(app.runfeed, { chat, key_name: 'ann', ui }, options);
      const wire = new TransformStream({
        start(bytes) {
          app.dropResponse = () => bytes.error(new TypeError('network error'));
          signal.addEventListener('abort', () => bytes.error(signal.reason));
        },
      });
      return new Response(createUIMessageStreamResponse({ stream }).body.pipeThrough(wire));
    };
    app.open = ({ follows = true, url = deployment.services[0].url, http = {}, ...init } = {}) => {
      const transport = new RunfeedChatTransport({ runfeed: new Runfeed({ url, token }), fetch: route, ...http });
      // `useChat` hands on only these two methods.
      const chat = new Chat({
        id: 'chat',
        transport: {
          sendMessages: (options) => transport.sendMessages(options),
          reconnectToStream: (options) => transport.reconnectToStream(options),
        },
        ...init,
      });
      const setMessages = (change) => (chat.messages = change(chat.messages));
      chat.unmount = follows
        ? transport.follow({ id: 'chat', setMessages, resumeStream: chat.resumeStream })
        : () => {};
      onTestFinished(chat.unmount);
      return chat;
    };
    return app;
  }

  const textOf = ({ parts }) => parts.map((part) => part.text ?? part.output ?? '').join('');
  const shows = (chat, status, ...texts) =>
    eventually(() => [chat.status, ...chat.messages.map(textOf)]).toEqual([status, ...texts]);

  test('Stop before the run has started stops the model once it has', async () => {
    const { open, link, calls, ended } = await setUpChat();
    link.refuse();
    const chat = open({ http: { prepareSendMessagesRequest: ({ id, messages }) => ({ body: { id, messages } }) } });
    void chat.sendMessage({ text: 'Hi' });
    const call = await calls.next();
    await chat.stop();
    expect([chat.status, call.isAborted]).toEqual(['ready', false]);
    link.heal();
    await call.aborted();
    expect((await ended()).status).toBe('cancelled');
  });

  test('a second resume and an unmount stop nothing, and Stop in a resumed chat does', async () => {
    const { open, calls, runs } = await setUpChat();
    const asker = open();
    void asker.sendMessage({ text: 'Hi' });
    const call = (await calls.next()).say('One');
    await waitFor('the run', async () => (await runs())[0]);
    const chat = open({ follows: false });
    void chat.resumeStream();
    await shows(chat, 'streaming', 'One');
    void chat.resumeStream();
    asker.unmount();
    call.say(' two');
    await shows(chat, 'streaming', 'One two');
    expect((await runs())[0].cancel_requested_at).toBeFalsy();
    await chat.stop();
    await call.aborted();
    await shows(asker, 'ready', 'Hi', 'One two');
  });

  test('goes on from the run if the response breaks, and if the gateway is away until after the seal', async () => {
    const stored = [];
    const app = await setUpChat({ ui: { onFinish: ({ messages }) => void stored.push(...messages) } });
    const [gateway, onError] = [await proxied(), vi.fn()];
    const chat = app.open({ url: gateway.origin, onError });
    void chat.sendMessage({ text: 'Hi' });
    const call = (await app.calls.next()).say('One');
    await shows(chat, 'streaming', 'Hi', 'One');
    app.dropResponse();
    call.say(' two');
    await shows(chat, 'streaming', 'Hi', 'One two');
    gateway.cut();
    call.say(' three');
    await shows(chat, 'streaming', 'Hi', 'One two three');
    gateway.refuse();
    call.say(' four').finish();
    expect(brief((await app.sealed()).events)[0]).toEqual(['message', { role: 'user', text: 'Hi' }]);
    gateway.heal();
    await shows(chat, 'ready', 'Hi', 'One two three four');
    expect(chat.messages).toEqual(stored);
    expect(onError).not.toHaveBeenCalled();
  });

  test('only the tab that asked runs a tool of the browser and sends its result', async () => {
    const { open, calls, ended } = await setUpChat({ tools: { locate: tool({ inputSchema: z.object({}) }) } });
    const ranIn = [];
    const openWithTool = (name) => {
      const chat = open({
        sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithToolCalls,
        onToolCall({ toolCall: { toolCallId } }) {
          ranIn.push(name);
          void chat.addToolOutput({ tool: 'locate', toolCallId, output: 'Oslo' });
        },
      });
      return chat;
    };
    const [asker, watcher] = [openWithTool('asker'), openWithTool('watcher')];
    void asker.sendMessage({ text: 'Hi' });
    (await calls.next()).say('Hello').finish();
    await shows(watcher, 'ready', 'Hi', 'Hello');
    void asker.sendMessage({ text: 'Where?' });
    (await calls.next()).use('locate', {});
    const call = (await calls.next()).say(' it is');
    await shows(watcher, 'streaming', 'Hi', 'Hello', 'Where?', 'Oslo it is');
    const reloaded = openWithTool('reloaded');
    await shows(reloaded, 'streaming', 'Hi', 'Hello', 'Where?', 'Oslo it is');
    call.finish();
    await ended(2);
    for (const chat of [watcher, reloaded]) await eventually(() => chat.messages).toEqual(asker.messages);
    expect([ranIn, calls.all.length]).toEqual([['asker'], 3]);
  });

  test('a tab follows an edit, keeps the messages that it began with, and gets what `ui` lets through', async () => {
    const ui = { messageMetadata: () => ({ by: 'mock' }), onError: () => 'Try later.' };
    const { open, calls, ended } = await setUpChat({ ui });
    const older = { id: 'old', role: 'user', parts: [{ type: 'text', text: 'Unrecorded' }] };
    const asker = open({ messages: [older] });
    const files = [{ type: 'file', mediaType: 'image/png', url: `data:image/png;base64,${'A'.repeat(1_100_000)}` }];
    void asker.sendMessage({ text: 'Hi', files });
    (await calls.next()).say('Hello').finish();
    await ended();
    const [other, fresh] = [open({ messages: structuredClone(asker.messages) }), open()];
    await shows(fresh, 'ready', 'Hi', 'Hello');
    expect(fresh.messages[1]).toEqual(asker.messages[2]);

    void asker.sendMessage({ text: 'Bye', messageId: asker.messages[1].id });
    const call = (await calls.next()).say('So');
    await shows(other, 'streaming', 'Unrecorded', 'Bye', 'So');
    call.break(new Error('The key sk-1 is wrong.'));
    for (const chat of [asker, other, open()]) await eventually(() => chat.error?.message).toBe('Try later.');
    expect((await ended(1)).error).toBe('Try later.');
  });

  test.each([
    ['breaks off', (call, error) => call.break(error)],
    ['reports an error', (call, error) => (call.write({ type: 'error', error }), call.finish('error'))],
  ])('if the provider %s, the run that the user can read does not hold its message', async (_how, fail) => {
    const { open, calls, ended, admin } = await setUpChat();
    void open().sendMessage({ text: 'Hi' });
    fail((await calls.next()).say('So'), new Error('The key sk-1 is wrong.'));
    const run = await ended();
    expect(run).toMatchObject({ status: 'error', error: 'An error occurred.' });
    expect((await admin.get(`/v1/runs/${run.id}/native`)).text).not.toContain('sk-1');
  });

  test('an answer that lacks a frame, or whose server has died, keeps its text and ends in an error', async () => {
    const { open, admin } = await setUpChat();
    const frames = [
      { type: 'request', message: { id: 'q', role: 'user', parts: [{ type: 'text', text: 'Hi' }] } },
      { type: 'start', messageId: 'a' },
      { type: 'text-start', id: 't' },
      { type: 'text-delta', id: 't', delta: 'One' },
    ].map((frame, seq) => ({ provider: 'ai-sdk', seq, frame }));
    const { run_id } = await admin.record({
      status: 'running',
      thread_id: 'chat',
      key_name: 'ann',
      labels: { chat_answer: 'a' },
    });
    await admin.post(`/v1/runs/${run_id}/native`, frames);
    const dying = open();
    await shows(dying, 'streaming', 'Hi', 'One');
    await admin.post(`/v1/runs/${run_id}/finish`, { status: 'error' });
    await shows(dying, 'error', 'Hi', 'One');

    const next = await admin.record({
      status: 'running',
      thread_id: 'chat',
      key_name: 'ann',
      labels: { chat_answer: 'a' },
    });
    await admin.post(`/v1/runs/${next.run_id}/native`, [...frames, { ...frames[3], seq: 5 }]);
    const lacking = open();
    await shows(lacking, 'error', 'Hi', 'One');
    expect(lacking.error.message).toBe('The rest of this answer was not recorded.');
  });

  test('a tab that loads while Runfeed is down answers, and then puts the earlier turns first', async () => {
    const { open, calls, ended } = await setUpChat();
    void open().sendMessage({ text: 'First' });
    (await calls.next()).say('One').finish();
    await ended();
    const gateway = await proxied();
    gateway.refuse();
    const chat = open({ url: gateway.origin });
    void chat.sendMessage({ text: 'Second' });
    (await calls.next()).say('Two').finish();
    await shows(chat, 'ready', 'Second', 'Two');
    gateway.heal();
    await shows(chat, 'ready', 'First', 'One', 'Second', 'Two');
  });
});

test("the guide's chat reloads, follows, stops, regenerates and approves in a browser, for its user alone", async () => {
  const [admin, link] = await Promise.all([deployment.operator.createWorkspace(), proxied()]);
  const [, name, role, scopes] = /keys create (\S+) --role (\S+) --scopes (\S+)/.exec(guide('ai-chat'));
  const { key } = await admin.createKey(name, { role, scopes: scopes.split(',') });
  const launching = launchChromium();
  onTestFinished(async () => (await launching).close());
  const { url, calls, moduleIds } = await runChatGuide({
    RUNFEED_URL: link.origin,
    RUNFEED_KEY: key.secret,
    PORT: port,
  });
  expect(moduleIds.filter((id) => /browser-external|\/libs\/(?!client|.*\/field-table\.js$)/.test(id))).toEqual([]);

  const browser = await launching;
  const signIn = async (user) => {
    const context = await browser.newContext();
    await context.addCookies([{ name: 'user', value: user, url }]);
    return async () => {
      const page = await context.newPage();
      await page.goto(`${url}/?chat=1`);
      return page;
    };
  };
  const press = (page, name) => page.getByRole('button', { name, exact: true, disabled: false }).dispatchEvent('click');
  const ask = async (page, text) => {
    await page.getByLabel('Message').fill(text);
    await press(page, 'Send');
    return calls.next();
  };
  const openAsAnn = await signIn('ann');
  const tabs = await Promise.all([openAsAnn(), openAsAnn()]);
  const [first, second] = tabs;
  const lines = (page) => eventually(() => page.locator('p').allTextContents());
  const bothShow = (...texts) => Promise.all(tabs.map((page) => lines(page).toEqual(texts)));

  let call = (await ask(first, 'Count')).say('One');
  await bothShow('user: Count', 'assistant: One');
  const reloading = first.reload();
  call.say(' two');
  await reloading;
  call.say(' three');
  await bothShow('user: Count', 'assistant: One two three');

  const bob = await (await signIn('bob'))();
  (await ask(bob, 'Mine')).say('Yours').finish();
  await lines(bob).toEqual(['user: Mine', 'assistant: Yours']);
  const asBob = admin.withSecret(await bob.evaluate(async () => (await fetch('/api/token')).text()));
  const [{ id }] = (await admin.get('/v1/runs', { key: 'user:ann' })).body.runs;
  expect((await asBob.get(`/v1/runs/${id}/native`)).status).toBe(404);
  expect((await asBob.post(`/v1/runs/${id}/cancel`, {})).status).toBe(404);
  await bob.close();

  expect(call.isAborted).toBe(false);
  await press(second, 'Stop');
  await call.aborted();
  await press(first, 'Regenerate');
  call = (await calls.next()).say('Uno');
  await bothShow('user: Count', 'assistant: Uno');
  await press(first, 'Stop');
  await call.aborted();

  const before = ['user: Count', 'assistant: Uno', 'user: Refund'];
  (await ask(second, 'Refund')).say('Sure. ').use('refund', { order: 7 });
  await bothShow(...before, 'assistant: Sure. Refund order 7? YesNo');
  await press(first, 'Yes');
  call = (await calls.next()).say(' Any');
  await second.reload();
  await bothShow(...before, 'assistant: Sure. Order 7 is refunded. Any');
  call.say('thing else?').finish();
  before.push('assistant: Sure. Order 7 is refunded. Anything else?');
  await bothShow(...before);

  call = await ask(second, 'Fail');
  expect(call.prompt.map(({ role }) => role).join()).toBe('user,assistant,user,assistant,tool,assistant,user');
  call.write({ type: 'error', error: 'Overloaded.' });
  call.finish('error');
  for (const page of tabs)
    await eventually(() => page.getByRole('alert').allTextContents()).toEqual(['An error occurred.']);

  link.refuse();
  (await ask(first, 'There?')).say('Still here.').finish();
  await eventually(() => first.locator('p').last().textContent()).toBe('assistant: Still here.');
  expect(calls.all).toHaveLength(7);
});
