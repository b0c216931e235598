import type { TextStreamPart, ToolSet } from 'ai';
import type { LIMITS, RunStatus } from '../../protocol.js';
import type { BackgroundRun } from '../../background-run.js';
import { cut } from '../../failure-text.js';
import type { StepOptions } from '../../types.js';

const NAME_CHARACTERS: typeof LIMITS.nameCharacters = 200;
const STEP_DATA_CHARACTERS = 8000;

interface ToolCall {
  toolCallId: string;
  toolName: string;
  input?: unknown;
}

/** Version 6 of the SDK gives `success` and `output`, and version 7 `toolOutput`. */
interface ToolEvent {
  toolCall: ToolCall;
  success?: boolean;
  output?: unknown;
  toolOutput?: { type: string; output?: unknown };
}

type Callback = (event: ToolEvent) => unknown;

/** The first two are the names of version 7, which prefers them to those of version 6. */
interface Callbacks {
  onToolExecutionStart?: Callback;
  onToolExecutionEnd?: Callback;
  experimental_onToolCallStart?: Callback;
  experimental_onToolCallFinish?: Callback;
}

/**
 * Records each call of a tool as a step. The SDK's callbacks tell when one of the app's tools starts and ends. Only the
 * stream tells of a call that was invalid or denied, or that the provider ran.
 */
export class ToolSteps {
  readonly #run: BackgroundRun;
  readonly #isCancelled: () => boolean;
  readonly #running = new Map<string, { index: number; call: ToolCall }>();
  /** The ids of the ended calls whose result the stream has yet to bring. Some models use an id more than once. */
  readonly #ended: string[] = [];
  #count = 0;
  #isOver = false;

  constructor(run: BackgroundRun, isCancelled: () => boolean) {
    this.#run = run;
    this.#isCancelled = isCancelled;
  }

  /** Returns the options that take the place of the caller's own tool callbacks, and call those too. */
  callbacks(options: object): object {
    const own: Callbacks = options;
    const onStart: Callback = (event) => {
      this.#write(event.toolCall, 'running');
      return (own.onToolExecutionStart ?? own.experimental_onToolCallStart)?.(event);
    };
    const onEnd: Callback = (event) => {
      const { toolCall, toolOutput, success = toolOutput?.type === 'tool-result' } = event;
      this.#ended.push(toolCall.toolCallId);
      this.#write(toolCall, success ? 'success' : this.#failure, { output: ifShort((toolOutput ?? event).output) });
      return (own.onToolExecutionEnd ?? own.experimental_onToolCallFinish)?.(event);
    };
    return {
      onToolExecutionStart: onStart,
      onToolExecutionEnd: onEnd,
      experimental_onToolCallStart: onStart,
      experimental_onToolCallFinish: onEnd,
    } satisfies Callbacks;
  }

  notice(part: TextStreamPart<ToolSet>): void {
    if (part.type === 'tool-output-denied') this.#write(part, 'cancelled', { denied: true });
    if (part.type === 'tool-call' && part.invalid) {
      this.#ended.push(part.toolCallId);
      this.#write(part, 'error');
    }
    if (part.type !== 'tool-error' && (part.type !== 'tool-result' || part.preliminary)) return;
    const at = this.#ended.indexOf(part.toolCallId);
    if (at >= 0) this.#ended.splice(at, 1);
    else if (part.type === 'tool-error') this.#write(part, this.#failure);
    else this.#write(part, 'success', { output: ifShort(part.output) });
  }

  /** Ends the steps of the tools that the call did not wait for. One that still succeeds revises its step. */
  endAll(status: RunStatus): void {
    for (const { index, call } of this.#running.values()) this.#run.step(stepOf(index, call, status));
    this.#isOver = true;
  }

  get #failure(): RunStatus {
    return this.#isCancelled() ? 'cancelled' : 'error';
  }

  #write(call: ToolCall, status: RunStatus, data?: object): void {
    if (this.#isOver && status !== 'success') return;
    const id = call.toolCallId;
    const index = this.#running.get(id)?.index ?? this.#count++;
    if (status === 'running') this.#running.set(id, { index, call });
    else this.#running.delete(id);
    this.#run.step(stepOf(index, call, status, data));
  }
}

function stepOf(index: number, call: ToolCall, status: RunStatus, data?: object): StepOptions {
  // A model can call a tool that does not exist, by any name.
  const name = cut(call.toolName, NAME_CHARACTERS) || 'tool';
  return { index, name, status, data: { call_id: call.toolCallId, input: ifShort(call.input), ...data } };
}

/** A step must fit in one event. The native frames hold the whole value. */
function ifShort(value: unknown): unknown {
  try {
    return JSON.stringify(value ?? null).length <= STEP_DATA_CHARACTERS ? value : undefined;
  } catch {
    return undefined;
  }
}
