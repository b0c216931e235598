// A step is a tool's if its data names a call in `call_id`. Any other is just a step.
import { z } from 'zod';
import type { CanonicalItem, StepEnvelope } from '#protocol';
import { parseJson } from './parse-json.js';
import { textOrJson } from './providers/fields.js';

export interface StepContent extends Pick<StepEnvelope, 'index' | 'name' | 'status'> {
  /** The step's data as JSON text, exactly as it was written. */
  data?: string;
}

const toolData = z.looseObject({ call_id: z.string().min(1) });

/** The AI SDK integration writes these in a tool's step, and its stream has them too. */
const STREAMED_FIELDS = ['call_id', 'input', 'output', 'denied'];

const plainStep = ({ index, name, status, data }: StepContent): CanonicalItem => ({
  kind: 'step',
  data: { step: index, name, status, ...(data !== undefined && { text: data }) },
});

function resultOf({ index, name, status, data = '' }: StepContent, call_id: string): CanonicalItem {
  return {
    kind: 'tool_result',
    data: {
      step: index,
      call_id,
      name,
      text: data,
      ...((status === 'error' || status === 'cancelled') && { is_error: true }),
      ...(status === 'running' && { status }),
    },
  };
}

/** For each call's id, the responses that made such a call, with the earliest last. */
function callersIn(responses: CanonicalItem[][]): Map<string, CanonicalItem[][]> {
  const callers = new Map<string, CanonicalItem[][]>();
  for (const items of responses.toReversed()) {
    for (const { kind, data } of items) {
      if (kind !== 'tool_call') continue;
      const earliestLast = callers.get(data.call_id) ?? [];
      earliestLast.push(items);
      callers.set(data.call_id, earliestLast);
    }
  }
  return callers;
}

/**
 * Places each tool's step after the response whose call it answers, and the other steps at the end. The streams of
 * `aiSdkProviders` have their tools' results, so those steps would say them twice.
 */
export function mergeSteps(
  itemsByResponse: CanonicalItem[][],
  steps: StepContent[],
  aiSdkProviders: ReadonlySet<string>,
): CanonicalItem[] {
  const responses = itemsByResponse.map((items) => [...items]);
  const callers = callersIn(responses);
  const streamedResults = new Set(
    responses
      .flat()
      .flatMap(({ kind, data }) =>
        kind === 'tool_result' && 'provider' in data && aiSdkProviders.has(data.provider) ? data.call_id : [],
      ),
  );

  const atEnd: CanonicalItem[] = [];
  for (const step of steps) {
    const tool = step.data === undefined ? undefined : toolData.safeParse(parseJson(step.data)).data;
    const waiting = tool && callers.get(tool.call_id);
    if (!tool) atEnd.push(plainStep(step));
    else if (streamedResults.has(tool.call_id)) {
      if (Object.keys(tool).some((field) => !STREAMED_FIELDS.includes(field))) atEnd.push(plainStep(step));
    } else if (waiting) {
      // Some servers reuse a call id in every response. Steps answer those calls in order, and extras go to the last.
      (waiting.length > 1 ? waiting.pop() : waiting[0])?.push(resultOf(step, tool.call_id));
    } else {
      const { call_id, input = '' } = tool;
      const call = { step: step.index, call_id, name: step.name, arguments: textOrJson(input) };
      atEnd.push({ kind: 'tool_call', data: call }, resultOf(step, call_id));
    }
  }
  return [...responses, atEnd].flat();
}
