import { readAnthropicMessages } from './anthropic-messages.js';
import type { Dialect } from './dialect.js';
import { readOpenAiChat } from './openai-chat.js';
import { readOpenAiResponses } from './openai-responses.js';

/** Each provider's dialects. A frame is offered to them in turn. */
export const PROVIDERS: ReadonlyMap<string, Dialect[]> = new Map([
  ['anthropic', [readAnthropicMessages]],
  ['openai', [readOpenAiResponses, readOpenAiChat]],
]);
