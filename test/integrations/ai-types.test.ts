import { test } from 'vitest';
import { appFolder } from '../harness/app.js';
import { checkTypes } from '../package/npm.js';
import { IS_7 } from './ai-app.js';

/** Each expected error shows that a type is real, and not `any`. */
const ON_BOTH = `
import { useChat } from '@ai-sdk/react';
import { createUIMessageStreamResponse, Output, streamText, tool, type UIMessage } from 'ai';
import { z } from 'zod';
import { Runfeed } from '@runfeed/client';
import { recordChat, recordStreamText, RunfeedChatTransport, type ChatRequest } from '@runfeed/client/ai';

const runfeed = new Runfeed({ url: '' });
const tools = { find: tool({ inputSchema: z.object({ order: z.number() }), execute: () => 'Found' }) };
const output = Output.object({ schema: z.object({ total: z.number() }) });
const call = { model: 'openai/gpt-5', prompt: 'Hi' };

const result = recordStreamText(runfeed, {}, {
  ...call,
  tools,
  output,
  providerOptions: { openai: { reasoningEffort: 'low' } },
  onStepFinish: ({ staticToolCalls }) => void (staticToolCalls[0].input.order satisfies number),
});
const plain = streamText({ ...call, tools, output });
result satisfies typeof plain;
(await result.output).total satisfies number;
(await recordStreamText(runfeed, {}, call).output) satisfies string;
// @ts-expect-error
(await result.output).total satisfies string;
// @ts-expect-error
(await result.staticToolResults)[0].output satisfies number;
// @ts-expect-error
recordStreamText(runfeed, {}, { ...call, tools, activeTools: ['lose'] });
// @ts-expect-error
recordStreamText(runfeed, {}, { prompt: 'Hi' });

type Message = UIMessage<{ by: string }>;
declare const chat: ChatRequest<Message>;
const stream = recordChat(runfeed, { chat, ui: { messageMetadata: () => ({ by: 'mock' }) } }, { ...call, tools });
createUIMessageStreamResponse({ stream });
// @ts-expect-error
recordChat(runfeed, { chat, ui: { messageMetadata: () => ({ by: 1 }) } }, call);

const transport = new RunfeedChatTransport<Message>({ runfeed });
transport.follow(useChat({ transport }));`;

const ON_7 = `
recordStreamText(runfeed, {}, {
  ...call,
  tools,
  runtimeContext: { user: 'ann' },
  toolApproval: { find: 'user-approval' },
  onEnd: ({ runtimeContext }) => void (runtimeContext.user satisfies string),
});`;

// `npm run check:versions` runs this on the packed types, for each version of the SDK.
test.runIf(process.env.TEST_APP)("the types are those of the application's own version of the SDK", async () => {
  const app = await appFolder(['ai', '@ai-sdk/react', 'zod']);
  await checkTypes(app, 'node16', { 'usage.mts': ON_BOTH + (IS_7 ? ON_7 : '') });
});
