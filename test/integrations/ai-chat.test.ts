import { Chat, useChat } from '@ai-sdk/react';
import {
  convertToModelMessages,
  createUIMessageStream,
  createUIMessageStreamResponse,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
  tool,
} from 'ai';
import { createElement, useEffect } from 'react';
import { createRoot } from 'react-dom/client';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { Runfeed } from '#client';
import { recordChat, RunfeedChatTransport } from '#client/ai';
import { findChromium, launchChromium } from '../harness/chromium.js';
import { guide } from '../harness/guide.js';
import { freePort, waitFor } from '../harness/index.js';
import { useDeployment } from '../harness/vitest.js';
import { brief, eventually, input, IS_7, proxyOf, setUpLinkedApp } from './ai-app.js';
import { runChatGuide } from './ai-guide.js';

const port = await freePort();
const deployment = useDeployment({ roles: ['serve'], env: { RUNFEED_CORS_ORIGINS: `http://127.0.0.1:${port}` } });
beforeAll(findChromium, 300_000);

const proxied = () => proxyOf(deployment);

describe('the transport', () => {
  /**
   * `open` gives the SDK's own chat, as one tab holds it. The route is called in this process. `chatOf` makes its `chat` of the
   * body, and `wrap` makes its response of what `record` returns.
   */
  async function setUpChat({
    ui = undefined,
    tools = undefined,
    chatOf = (body) => body,
    wrap = (record) => record(),
  } = {}) {
    const app = await setUpLinkedApp(deployment);
    const { token } = await new Runfeed({ url: app.link.origin, key: app.admin.key.secret }).createToken({
      subject: 'ann',
      can: ['cancel'],
    });
    const route = async (_url, { body, signal }) => {
      app.requestSignal = signal;
      const chat = await chatOf(JSON.parse(body));
      const options = { model: app.model, messages: await convertToModelMessages(chat.messages), tools, onError() {} };
      const stream = wrap(() => recordChat(app.runfeed, { chat, key_name: 'ann', ui }, options));
      signal.throwIfAborted();
      const wire = new TransformStream({
        start(bytes) {
          app.dropResponse = () => bytes.error(new TypeError('network error'));
          signal.addEventListener('abort', () => bytes.error(signal.reason));
        },
      });
      return new Response(createUIMessageStreamResponse({ stream }).body.pipeThrough(wire));
    };
    app.transport = ({ url = deployment.services[0].url, ...http } = {}) =>
      new RunfeedChatTransport({ runfeed: new Runfeed({ url, token }), fetch: route, ...http });
    app.open = ({ follows = true, url = undefined, http = {}, ...init } = {}) => {
      const transport = app.transport({ url, ...http });
      // `useChat` hands on only these two methods on version 6.
      const chat = new Chat({
        id: 'chat',
        transport: {
          resumeStreamIsReplay: IS_7,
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

  test('an unmount that calls `stop()`, as that of version 7 does, stops nothing', async () => {
    const { open, calls, ended } = await setUpChat();
    const [asker, watcher] = [open(), open()];
    void asker.sendMessage({ text: 'Hi' });
    const call = (await calls.next()).say('One');
    for (const chat of [asker, watcher]) {
      await shows(chat, 'streaming', 'Hi', 'One');
      void chat.stop();
      chat.unmount();
    }
    const last = open();
    await shows(last, 'streaming', 'Hi', 'One');
    call.say(' two').finish();
    await shows(last, 'ready', 'Hi', 'One two');
    const run = await ended();
    expect([run.status, Boolean(run.cancel_requested_at)]).toEqual(['success', false]);
  });

  test('the answer goes on when React unmounts a `useChat` that is followed', async () => {
    const app = await setUpChat();
    const transport = app.transport();
    let chat;
    function Page() {
      chat = useChat({ id: 'chat', transport });
      useEffect(() => transport.follow(chat), []);
      return null;
    }
    // A page that renders nothing needs no more of a browser than this.
    vi.stubGlobal('window', { HTMLIFrameElement: class {} });
    onTestFinished(() => void vi.unstubAllGlobals());
    const root = createRoot(
      Object.assign(new EventTarget(), { nodeType: 1, tagName: 'main', ownerDocument: new EventTarget() }),
    );
    root.render(createElement(Page));
    void (await waitFor('the page', () => chat)).sendMessage({ text: 'Hi' });
    const call = (await app.calls.next()).say('One');
    await eventually(() => chat.messages.map(textOf)).toEqual(['Hi', 'One']);
    root.unmount();
    const next = app.open();
    await shows(next, 'streaming', 'Hi', 'One');
    call.say(' two').finish();
    await shows(next, 'ready', 'Hi', 'One two');
    expect((await app.ended()).cancel_requested_at).toBeFalsy();
  });

  // The page and the route are those of inputs/ai-stop-with-last-message-only.json.
  describe('with a route that is sent only the last message', () => {
    const http = { prepareSendMessagesRequest: ({ id, messages }) => ({ body: { id, message: messages.at(-1) } }) };
    const chatOf = ({ id, message }) => ({ id, messages: [message] });

    test('Stop stops the model, and the tab takes the turn for its own', async () => {
      const { open, calls, ended } = await setUpChat({ chatOf });
      const [onData, onFinish] = [vi.fn(), vi.fn()];
      const chat = open({ http, onData, onFinish });
      void chat.sendMessage({ text: 'Hi' });
      const call = (await calls.next()).say('One');
      await shows(chat, 'streaming', 'Hi', 'One');
      await chat.stop();
      await call.aborted();
      expect((await ended()).status).toBe('cancelled');

      void open({ http, follows: false }).sendMessage({ text: 'More' });
      (await calls.next()).say('Two').finish();
      await shows(chat, 'ready', 'Hi', 'One', 'More', 'Two');
      expect([onData.mock.calls.length, onFinish.mock.calls.length]).toEqual([0, 2]);
    });

    test('Stop before the route has answered ends the wait at once, and stops the model when it starts', async () => {
      let load;
      const app = await setUpChat({ chatOf: (body) => new Promise((resolve) => (load = () => resolve(chatOf(body)))) });
      const chat = app.open({ http });
      void chat.sendMessage({ text: 'Hi' });
      await waitFor('the request', () => load);
      await chat.stop();
      await shows(chat, 'ready', 'Hi');
      load();
      await (await app.calls.next()).aborted();
      expect([(await app.ended()).status, app.requestSignal.aborted]).toEqual(['cancelled', true]);
    });
  });

  describe('if the response of a route that writes its own parts breaks off', () => {
    const { parts, words } = input('ai-own-parts-then-cut');
    const around = (own) => (record) =>
      createUIMessageStream({
        execute({ writer }) {
          for (const part of own) writer.write(part);
          writer.merge(record());
        },
      });
    const through = (change) => (record) =>
      record().pipeThrough(
        new TransformStream({ transform: (chunk, out) => change(chunk).forEach((each) => out.enqueue(each)) }),
      );
    const earlierAnswer = [
      { type: 'start' },
      { type: 'start-step' },
      { type: 'text-start', id: 't' },
      ...words.slice(0, 3).map((delta) => ({ type: 'text-delta', id: 't', delta })),
      { type: 'text-end', id: 't' },
      { type: 'finish-step' },
      { type: 'finish' },
    ];

    const answerOf = (chat) => textOf(chat.messages.at(-1));

    async function cutAfterTwoWords(options, before = '') {
      const app = await setUpChat(options);
      const chat = app.open();
      void chat.sendMessage({ text: 'Hi' });
      const call = (await app.calls.next()).say(words[0]).say(words[1]);
      await eventually(() => answerOf(chat).toLowerCase()).toBe(`${before}one two `);
      app.dropResponse();
      for (const word of words.slice(2)) call.say(word);
      call.finish();
      return chat;
    }

    test.for([
      ['before the answer', { wrap: around(parts) }, ''],
      ['between its chunks', { wrap: through((chunk) => [chunk, parts[0]]) }, ''],
      ['in place of its start', { wrap: through((chunk) => [chunk.type === 'start' ? { type: 'start' } : chunk]) }, ''],
      ['and passes on no turn', { wrap: around(parts), chatOf: ({ id, messages }) => ({ id, messages }) }, ''],
      ['that are an answer with the same words', { wrap: around(earlierAnswer) }, 'one two three '],
    ])('%s, the chat shows every word once', async ([, options, before]) => {
      const chat = await cutAfterTwoWords(options, before);
      await eventually(() => [chat.status, answerOf(chat)]).toEqual(['ready', before + words.join('')]);
    });

    test('in place of its words, the chat shows an error', async () => {
      const wrap = through((chunk) => [chunk.delta ? { ...chunk, delta: chunk.delta.toUpperCase() } : chunk]);
      const chat = await cutAfterTwoWords({ wrap });
      await shows(chat, 'error', 'Hi', 'ONE TWO ');
      expect(chat.error.message).toBe('The connection broke in the middle of the answer.');
    });
  });

  describe('an attachment', () => {
    const { text, characters } = input('ai-photo-after-reload');
    const photo = (length) => ({
      type: 'file',
      mediaType: 'image/png',
      filename: 'receipt.png',
      url: 'data:image/png;base64,'.padEnd(length + 2, 'A'),
    });

    /** Asks with a photo, opens the chat anew, and regenerates there. */
    async function regenerateAfterReload(file) {
      const app = await setUpChat();
      const first = app.open();
      void first.sendMessage({ text, files: [file] });
      (await app.calls.next()).say('Milk').finish();
      const record = await app.sealed();
      const second = app.open();
      await eventually(() => second.messages.map(textOf)[1]).toBe('Milk');
      void second.regenerate();
      const call = (await app.calls.next()).say('Eggs');
      call.finish();
      await shows(first, 'ready', text, 'Eggs');
      return { first, second, record, asked: call.prompt[0].content };
    }

    test('larger than a frame is there after a reload, for the model, and in the record', async () => {
      const file = photo(characters);
      const { first, second, record, asked } = await regenerateAfterReload(file);
      for (const chat of [first, second]) expect(chat.messages[0].parts[0]).toEqual(file);
      expect(asked.map(({ type }) => type)).toEqual(['file', 'text']);
      expect(record.seal.degraded).toBe(false);
      const kept = record.events.filter(({ kind }) => kind === 'other');
      expect(JSON.parse(kept.map(({ data }) => data.json ?? '').join(''))).toEqual(file);
    });

    test('too large to keep is named as missing to the user and the model, and stays in the tab that has it', async () => {
      const file = photo(8_400_000);
      const { first, second, record, asked } = await regenerateAfterReload(file);
      const note = { text: expect.stringContaining('receipt.png is missing') };
      expect(second.messages[0].parts).toMatchObject([note, { text }]);
      expect(asked).toMatchObject([note, { text }]);
      expect(first.messages[0].parts[0].url === file.url).toBe(true);
      expect(record.seal.degraded).toBe(true);
    });

    test('that is still arriving is waited for', async () => {
      const { open, admin } = await setUpChat();
      const json = JSON.stringify({
        type: 'request',
        message: { id: 'q', role: 'user', parts: [{ type: 'text', text }] },
      });
      const run = { status: 'running', thread_id: 'chat', key_name: 'ann', labels: { chat_answer: 'a' } };
      const { run_id } = await admin.record(run);
      const post = (seq, frame) => admin.post(`/v1/runs/${run_id}/native`, { provider: 'ai-sdk', seq, frame });
      await post(0, { type: 'piece', text: json.slice(0, 20) });
      const [chat, store] = [
        open(),
        new Runfeed({ url: deployment.services[0].url, key: admin.key.secret }).thread('chat'),
      ];
      onTestFinished(store.subscribe(() => {}));
      await eventually(() => store.getSnapshot().runs[0]?.native.length).toBe(1);
      await post(1, { type: 'piece', text: json.slice(20), last: true });
      await shows(chat, 'submitted', text);
    });
  });

  test('only the tab that asked runs a tool of the browser and sends its result', async () => {
    const { open, calls, ended, sealed } = await setUpChat({ tools: { locate: tool({ inputSchema: z.object({}) }) } });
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
    expect(brief((await sealed(2)).events)[0]).toEqual(['tool_result', { call_id: 'call-locate', text: 'Oslo' }]);
  });

  test.runIf(IS_7)("a tab that loads while an answer is added to gets version 7's parts", async () => {
    const tools = { refund: tool({ inputSchema: z.object({}), needsApproval: true, execute: () => 'Refunded.' }) };
    const { open, calls, sealed } = await setUpChat({ tools });
    const asker = open({ sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses });
    const asking = asker.sendMessage({ text: 'Hi' });
    const first = await calls.next();
    first.write({ type: 'custom', kind: 'mock.note' });
    first.use('refund', {});
    await asking;
    void asker.addToolApprovalResponse({ id: asker.messages[1].parts.at(-1).approval.id, approved: true });
    const call = (await calls.next()).say(' Bye');
    const reloaded = open();
    await shows(reloaded, 'streaming', 'Hi', 'Refunded. Bye');
    expect(reloaded.messages[1].parts[1]).toMatchObject({ type: 'custom', kind: 'mock.note' });
    call.finish();
    await shows(asker, 'ready', 'Hi', 'Refunded. Bye');
    await eventually(() => reloaded.messages).toEqual(asker.messages);
    for (const index of [0, 1]) expect((await sealed(index)).seal.degraded).toBe(false);
  });

  test('a tab follows an edit, keeps the messages that it began with, and gets what `ui` lets through', async () => {
    const ui = { messageMetadata: () => ({ by: 'mock' }), onError: () => 'Try later.' };
    const { open, calls, ended } = await setUpChat({ ui });
    const older = { id: 'old', role: 'user', parts: [{ type: 'text', text: 'Unrecorded' }] };
    const asker = open({ messages: [older] });
    void asker.sendMessage({ text: 'Hi' });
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
