import type { CanonicalItem, NativeFrame } from '#protocol';
import { parseJson } from './parse-json.js';
import { AI_SDK, readAiSdk } from './providers/ai-sdk.js';
import { readAnthropicMessages } from './providers/anthropic-messages.js';
import { Transcript, type Dialect, type ProviderResponses } from './providers/dialect.js';
import { isRecord, textOrJson } from './providers/fields.js';
import { readOpenAiChat } from './providers/openai-chat.js';
import { readOpenAiResponses } from './providers/openai-responses.js';
import { mergeSteps, type StepContent } from './step-items.js';

export interface StoredFrame extends Pick<NativeFrame, 'provider' | 'seq'> {
  /** The native frame as JSON text, exactly as it was written. */
  frame: string;
}

export interface Translation {
  items: CanonicalItem[];
  unknownFrames: number;
  /** Whether the native frames of some response begin in the middle of it. */
  lacksStart: boolean;
  /** Whether the native frames of some response stop without an end or an error. */
  lacksEnd: boolean;
  /** The AI SDK's text, and its reasoning, as they came. Unlike the items, these mix parts, and have text that was taken back. */
  streamed?: string[];
}

/**
 * These are tried on every native frame, whatever its provider is called, since a cloud or a gateway passes on the formats
 * of others. They share no frames but errors and pings, which they read alike.
 */
const DIALECTS: Dialect[] = [readAnthropicMessages, readOpenAiResponses, readOpenAiChat];

/** The AI SDK's types, such as `start` and `finish`, could be anyone's. So it takes its name, or a frame that only it has. */
function showsAiSdk({ provider, frame }: StoredFrame): boolean {
  if (provider.toLowerCase() === AI_SDK) return true;
  const value = frame.includes('"start-step"') && parseJson(frame);
  return isRecord(value) && value.type === 'start-step';
}

function isUnderstood(value: unknown, dialects: Dialect[], responses: ProviderResponses): boolean {
  if (value !== '[DONE]') return dialects.some((read) => read(value, responses));
  responses.latest?.onDoneMarker();
  return true;
}

/**
 * `frames` must be sorted by seq, and `steps` by index. `isWhole` says that no native frame before the last is lost. No
 * native frame can make this throw, whatever it holds.
 */
export function translate(frames: StoredFrame[], steps: StepContent[], isWhole = false): Translation {
  const transcript = new Transcript(isWhole);
  const aiSdkProviders = new Set(frames.filter(showsAiSdk).map(({ provider }) => provider));
  const withAiSdk = [readAiSdk, ...DIALECTS];
  const streamed = { 'text-delta': '', 'reasoning-delta': '' };
  let unknownFrames = 0;
  for (const { provider, frame } of frames) {
    const [value, isAiSdk] = [parseJson(frame), aiSdkProviders.has(provider)];
    if (!isUnderstood(value, isAiSdk ? withAiSdk : DIALECTS, transcript.responsesOf(provider))) unknownFrames++;
    else if (isAiSdk && isRecord(value) && (value.type === 'text-delta' || value.type === 'reasoning-delta')) {
      streamed[value.type] += textOrJson(value.delta);
    }
  }

  const { responses } = transcript;
  const itemsByResponse = responses.map(({ provider, response }) => response.items(provider));
  return {
    items: mergeSteps(itemsByResponse, steps, aiSdkProviders),
    unknownFrames,
    lacksStart: responses.some(({ response }) => response.lacksStart),
    lacksEnd: responses.some(({ response }) => response.lacksEnd),
    ...(aiSdkProviders.size > 0 && { streamed: Object.values(streamed) }),
  };
}
