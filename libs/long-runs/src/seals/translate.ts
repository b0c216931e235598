import { z } from 'zod';
import type { CanonicalItem, NativeFrame, StepEnvelope } from '#protocol';
import { parseJson } from './parse-json.js';
import { AI_SDK, readAiSdk } from './providers/ai-sdk.js';
import { readAnthropicMessages } from './providers/anthropic-messages.js';
import { Transcript, type Dialect } from './providers/dialect.js';
import { readOpenAiChat } from './providers/openai-chat.js';
import { readOpenAiResponses } from './providers/openai-responses.js';

export interface StepContent extends Pick<StepEnvelope, 'index' | 'name' | 'status'> {
  /** The step's data as JSON text, exactly as it was written. */
  data?: string;
}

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
}

function isUnderstood({ provider, frame }: StoredFrame, transcript: Transcript): boolean {
  const dialects = PROVIDERS.get(provider);
  if (!dialects) return false;
  const value = parseJson(frame);
  const responses = transcript.responsesOf(provider);
  if (value !== '[DONE]') return dialects.some((read) => read(value, responses));
  responses.latest?.onDoneMarker();
  return true;
}

/** Whether native frames of this provider are meant to be translated. Those of any other are only kept. */
export const isTranslated = (provider: string): boolean => PROVIDERS.has(provider);

/**
 * `frames` must be sorted by seq, and `steps` by index. `isWhole` says that no native frame before the last is lost. No
 * native frame can make this throw, whatever it holds.
 */
export function translate(frames: StoredFrame[], steps: StepContent[], isWhole = false): Translation {
  const transcript = new Transcript(isWhole);
  let unknownFrames = 0;
  for (const frame of frames) if (!isUnderstood(frame, transcript)) unknownFrames++;

  const { responses } = transcript;
  const itemsByResponse = responses.map(({ provider, response }) => response.items(provider));
  return {
    items: mergeSteps(itemsByResponse, steps),
    unknownFrames,
    lacksStart: responses.some(({ response }) => response.lacksStart),
    lacksEnd: responses.some(({ response }) => response.lacksEnd),
  };
}

const answer = z.object({ call_id: z.string().min(1) });

function callAnsweredBy({ status, data }: StepContent): string | undefined {
  if (status === 'running' || data === undefined) return undefined;
  return answer.safeParse(parseJson(data)).data?.call_id;
}

function resultOf({ index, status, data = '' }: StepContent, call: { call_id: string; name?: string }): CanonicalItem {
  return {
    kind: 'tool_result',
    data: {
      step: index,
      ...call,
      text: data,
      ...((status === 'error' || status === 'cancelled') && { is_error: true }),
      ...(status === 'running' && { status }),
    },
  };
}

/** Places each step after the response whose call it answers, or else at the end, as a call of its own. */
function mergeSteps(itemsByResponse: CanonicalItem[][], steps: StepContent[]): CanonicalItem[] {
  const groups = itemsByResponse.map((items) => [...items]);
  // Some servers reuse a call id in every response. Steps answer those calls in order, and extras go to the last.
  const callers = new Map<string, CanonicalItem[][]>();
  for (const group of groups.toReversed()) {
    for (const { kind, data } of group) {
      if (kind !== 'tool_call') continue;
      const earliestLast = callers.get(data.call_id) ?? [];
      earliestLast.push(group);
      callers.set(data.call_id, earliestLast);
    }
  }

  // The AI SDK's stream has its tools' results, so their steps would say them twice.
  const streamedResults = new Set(
    groups
      .flat()
      .flatMap(({ kind, data }) =>
        kind === 'tool_result' && 'provider' in data && data.provider === AI_SDK ? data.call_id : [],
      ),
  );

  const ownCalls: CanonicalItem[] = [];
  for (const step of steps) {
    const answered = callAnsweredBy(step);
    if (answered && streamedResults.has(answered)) continue;
    const waiting = answered && callers.get(answered);
    if (waiting) {
      const group = waiting.length > 1 ? waiting.pop() : waiting[0];
      group?.push(resultOf(step, { call_id: answered, name: step.name }));
      continue;
    }
    const call_id = `step-${step.index}`;
    ownCalls.push({ kind: 'tool_call', data: { step: step.index, call_id, name: step.name, arguments: '' } });
    if (step.status !== 'running' || step.data !== undefined) ownCalls.push(resultOf(step, { call_id }));
  }
  return [...groups, ownCalls].flat();
}

/** Each provider's dialects, in the order in which they are tried on a native frame. */
const PROVIDERS: ReadonlyMap<string, Dialect[]> = new Map([
  [AI_SDK, [readAiSdk]],
  ['anthropic', [readAnthropicMessages]],
  ['openai', [readOpenAiResponses, readOpenAiChat]],
]);
