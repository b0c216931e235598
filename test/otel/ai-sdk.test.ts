// The AI SDK's own telemetry, whose outer span repeats the usage of the spans inside it.
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { embed, generateText, simulateReadableStream, stepCountIs, streamText, tool } from 'ai';
import { MockEmbeddingModelV3, MockLanguageModelV3 } from 'ai/test';
import { afterAll, expect, test } from 'vitest';
import { z } from 'zod';
import { waitFor } from '../harness/index.js';
import { useDeployment } from '../harness/vitest.js';
import { runsOf, send } from './spans.js';

const deployment = useDeployment({ shared: true });

const exporter = new InMemorySpanExporter();
const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
provider.register();
afterAll(() => provider.shutdown());

const tracer = provider.getTracer('test');
const settings = { maxRetries: 0, experimental_telemetry: { isEnabled: true, functionId: 'support', tracer } };
const usage = { inputTokens: { total: 12, cacheRead: 5 }, outputTokens: { total: 9, reasoning: 3 } };
const TOKENS = { input_tokens: 12, output_tokens: 9, cache_read_tokens: 5, reasoning_tokens: 3 };
const answer = (unified, part) => ({ content: [part], finishReason: { unified }, usage, warnings: [] });

/** Does the work inside a request, sends each span in an export of its own, and gives the other runs by name. */
async function runsFrom(work) {
  exporter.reset();
  await tracer.startActiveSpan('request', (request) => work().finally(() => request.end()));
  const outer = () => exporter.getFinishedSpans().some(({ name }) => /^ai\.(\w+Text|embed)$/.test(name));
  await waitFor('the outer span to end', outer);
  const admin = await deployment.operator.createWorkspace();
  for (const span of exporter.getFinishedSpans()) await send(admin, deployment, 'protobuf', [span]);
  const runs = await runsOf(admin, { kind: 'model,agent' });
  expect(JSON.stringify(runs)).not.toContain('secret');
  return runs
    .map(({ name, kind, status, error, measures }) => ({ name, kind, status, error, measures }))
    .toSorted((a, b) => a.name.localeCompare(b.name));
}

test('the tokens of a turn with two steps are counted once', async () => {
  const answers = [
    answer('tool-calls', { type: 'tool-call', toolCallId: 'c', toolName: 'look', input: '{}' }),
    answer('stop', { type: 'text', text: 'secret' }),
  ];
  const model = new MockLanguageModelV3({ doGenerate: async () => answers.shift() });
  const tools = { look: tool({ inputSchema: z.object({}), execute: async () => 'secret' }) };
  const call = { name: 'ai.generateText.doGenerate support', kind: 'model', status: 'success', measures: TOKENS };
  expect(
    await runsFrom(() => generateText({ model, prompt: 'secret', tools, stopWhen: stepCountIs(2), ...settings })),
  ).toEqual([{ name: 'ai.generateText support', kind: 'agent', status: 'success' }, call, call]);
});

test('so are those of an embedding', async () => {
  const model = new MockEmbeddingModelV3({ doEmbed: { embeddings: [[1]], usage: { tokens: 4 }, warnings: [] } });
  const runs = await runsFrom(() => embed({ model, value: 'secret', ...settings }));
  expect(runs.map(({ measures }) => measures)).toEqual([undefined, { input_tokens: 4 }]);
});

test('a call that throws is an error, though it reports no usage', async () => {
  const model = new MockLanguageModelV3({ doGenerate: () => Promise.reject(new Error('Overloaded')) });
  const runs = await runsFrom(() => generateText({ model, prompt: 'secret', ...settings }).catch(() => {}));
  expect(runs).toMatchObject(['agent', 'model'].map((kind) => ({ kind, status: 'error', error: 'Overloaded' })));
});

test('a stream that ends with the finish reason error is an error', async () => {
  const chunks = [{ type: 'finish', finishReason: { unified: 'error' }, usage }];
  const model = new MockLanguageModelV3({ doStream: async () => ({ stream: simulateReadableStream({ chunks }) }) });
  const runs = await runsFrom(async () => streamText({ model, prompt: 'secret', ...settings }).consumeStream());
  expect(runs).toMatchObject([
    { kind: 'agent', status: 'error', measures: undefined },
    { kind: 'model', status: 'error', measures: TOKENS },
  ]);
});
