// The SDK reports some failures with no error: in the finish reason, or only when the structured output is awaited.
import type { TextStreamPart, ToolSet } from 'ai';
import type { RunOutcome } from '../../types.js';
import type { CallResult } from './sdk-types.js';

export type FinishPart = Extract<TextStreamPart<ToolSet>, { type: 'finish' }>;

const FAILURES = new Map([
  ['error', 'The model stopped with an error'],
  ['content-filter', "The provider's content filter stopped the model"],
  ['interrupted', "The provider's stream ended before the answer did"],
]);

export function outcomeOfFinish({ finishReason, rawFinishReason }: FinishPart): RunOutcome {
  if (finishReason === 'stop' || finishReason === 'tool-calls') return { status: 'success' };
  // The SDK says `other`, with no reason of the provider's, for a stream that ended without saying that it was complete.
  const code = finishReason === 'other' && !rawFinishReason ? 'interrupted' : finishReason;
  const failure = FAILURES.get(code);
  if (!failure) return { status: 'success', code };
  return { status: 'error', code, error: rawFinishReason ? `${failure}: ${rawFinishReason}` : `${failure}.` };
}

/** A call that pauses for an approval, or for a tool of the browser, has not come to its output yet. */
export async function throwIfOutputIsInvalid(result: CallResult): Promise<void> {
  const unanswered = new Set<string>();
  for (const part of (await result.steps).at(-1)?.content ?? []) {
    if (part.type === 'tool-call') unanswered.add(part.toolCallId);
    if (part.type === 'tool-result' || part.type === 'tool-error') unanswered.delete(part.toolCallId);
  }
  if (unanswered.size === 0) await result.output;
}

/** This is the reason that `AbortSignal.timeout` aborts with. */
export const isTimeout = (reason: unknown): boolean => (reason as Error | undefined)?.name === 'TimeoutError';
