import { stepCountIs, tool } from 'ai';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { recordChat, recordStreamText } from '#client/ai';
import { waitFor } from '../harness/index.js';
import { useDeployment } from '../harness/vitest.js';
import { brief, eventually, IS_7, setUpApp, setUpLinkedApp } from './ai-app.js';

const deployment = useDeployment({ shared: true });

describe('recording', () => {
  test('records reasoning, text, tools and usage though nobody reads them, and keeps the callbacks', async () => {
    const { runfeed, model, calls, sealed, ended, admin, failures } = await setUpApp(deployment);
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
    const { runfeed, model, calls, runs, ended, admin } = await setUpApp(deployment);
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

  test.runIf(IS_7)('keeps the tool callbacks under the names of version 7', async () => {
    const { runfeed, model, calls, steps } = await setUpApp(deployment);
    const callbacks = { onToolExecutionStart: vi.fn(), onToolExecutionEnd: vi.fn() };
    const tools = { find: tool({ inputSchema: z.object({}), execute: () => 'Found' }) };
    recordStreamText(runfeed, {}, { model, prompt: 'Hi', tools, ...callbacks });
    (await calls.next()).use('find', {});
    expect(await steps()).toMatchObject([{ status: 'success', data: { output: 'Found' } }]);
    for (const callback of Object.values(callbacks)) expect(callback).toHaveBeenCalledOnce();
  });

  test('records a result larger than a frame whole, and degrades the seal for one that is not JSON', async () => {
    const { runfeed, model, calls, sealed, failures } = await setUpApp(deployment);
    const record = async (index, result) => {
      const tools = {
        find: tool({
          inputSchema: z.object({}),
          execute: () => result,
          toModelOutput: () => ({ type: 'text', value: '' }),
        }),
      };
      recordStreamText(runfeed, {}, { model, prompt: 'Hi', tools });
      (await calls.next()).use('find', {});
      const { seal, events } = await sealed(index);
      return [seal.degraded, events.map(({ kind, data }) => (kind === 'tool_result' && data.text) || '').join('')];
    };
    // Three characters do not divide a piece, so one of the cuts falls within a surrogate pair.
    const long = '"😀'.repeat(100_000) + 'a😀'.repeat(300_000);
    const [degraded, text] = await record(0, long);
    expect([degraded, text === long]).toEqual([false, true]);
    expect(await record(1, { count: 1n })).toEqual([true, 'This could not be recorded.']);
    expect(failures).toEqual([]);
  });

  test("attachments that wait for Runfeed do not crowd out other chats' answers", async () => {
    const { runfeed, link, model, calls, failures } = await setUpLinkedApp(deployment);
    link.refuse();
    const parts = [{ type: 'file', mediaType: 'image/png', url: 'data:,'.padEnd(4_300_000, 'A') }];
    for (const id of 'abcd') {
      const stream = recordChat(
        runfeed,
        { chat: { id, messages: [{ id, role: 'user', parts }] } },
        { model, prompt: 'Hi' },
      );
      (await calls.next()).say('Milk').finish();
      await stream.pipeTo(new WritableStream());
    }
    link.heal();
    await runfeed.flush();
    expect(failures).toEqual([]);
  });

  test('refuses a chat that it could not record', async () => {
    const { runfeed, model } = await setUpApp(deployment);
    expect(() => recordChat(runfeed, { chat: { messages: [] } }, { model, prompt: 'Hi' })).toThrow('`messages`');
    const chat = { id: 'x'.repeat(201), messages: [{ id: 'm', role: 'user', parts: [] }] };
    expect(() => recordChat(runfeed, { chat }, { model, prompt: 'Hi' })).toThrow('1 to 200 characters');
  });

  test('answers in full while Runfeed is silent, and holds only so much for it', async () => {
    const { runfeed, link, model, calls, failures } = await setUpLinkedApp(deployment, { retryForMs: 0 });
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
