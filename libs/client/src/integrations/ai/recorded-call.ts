import {
  streamText,
  type TextStreamPart,
  type ToolSet,
  type UIMessage,
  type UIMessageChunk,
  type UIMessageStreamOptions,
} from 'ai';
import type { BackgroundRun } from '../../background-run.js';
import type { Runfeed } from '../../runfeed.js';
import type { RunFields, RunOutcome } from '../../types.js';
import { FrameWriter } from './frame-writer.js';
import { isTimeout, outcomeOfFinish, throwIfOutputIsInvalid, type FinishPart } from './outcome.js';
import type { CallOptions, CallResult } from './sdk-types.js';
import { ToolSteps } from './tool-steps.js';

/** The tabs that follow an answer learn this soon that its server has died. */
const TIMEOUT_SECONDS = 60;

/** One call of `streamText`, and its run. */
export class RecordedCall {
  readonly frames: FrameWriter;
  readonly result: CallResult;
  readonly #run: BackgroundRun;
  readonly #steps: ToolSteps;
  readonly #hasOutput: boolean;
  readonly #abandoning = new AbortController();
  /** Aborts on a cancel and with the caller's signal, but not on the SDK's own `timeout`. */
  readonly #signal: AbortSignal;
  /** The first error or abort. It counts even if the stream goes on to its finish. */
  #outcome?: RunOutcome;
  #finish?: FinishPart;
  #isStreamBroken = false;

  constructor(runfeed: Runfeed, fields: RunFields, options: CallOptions) {
    this.#run = runfeed.begin({ source: 'ai', timeout_seconds: TIMEOUT_SECONDS, ...fields });
    this.frames = new FrameWriter(this.#run);
    this.#steps = new ToolSteps(this.#run, () => this.#isCancelled);
    try {
      const { abortSignal, output, experimental_output }: CallOptions & { experimental_output?: unknown } = options;
      this.#hasOutput = Boolean(output ?? experimental_output);
      this.#signal = AbortSignal.any([
        this.#run.signal,
        this.#abandoning.signal,
        ...(abortSignal ? [abortSignal] : []),
      ]);
      this.result = streamText({ ...options, ...this.#steps.callbacks(options), abortSignal: this.#signal });
    } catch (error) {
      this.#run.finish({ status: 'error', error });
      throw error;
    }
  }

  /** Records each chunk and passes it to `send`, and then ends the run. It never rejects. */
  async read<Message extends UIMessage>(
    ui: UIMessageStreamOptions<Message>,
    send: (chunk: UIMessageChunk) => unknown,
  ): Promise<void> {
    // A chunk tells less than the part that it is made from, and `messageMetadata` is shown each part first.
    const stepEnds: object[] = [];
    const messageMetadata: typeof ui.messageMetadata = (event) => {
      const { part } = event;
      if (part.type === 'finish-step') stepEnds.push(usageOf(part));
      if (part.type === 'finish') this.#finish = part;
      this.#steps.notice(part);
      return ui.messageMetadata?.(event);
    };
    const pass = (chunk: UIMessageChunk): void => {
      send(chunk);
      this.#record(chunk.type === 'finish-step' ? { ...chunk, ...stepEnds.shift() } : chunk);
    };
    try {
      for await (const chunk of this.result.toUIMessageStream({ ...ui, messageMetadata })) pass(chunk);
      // The stream just closes if a transform stops it, or if the model answers an abort by closing its own.
      if (!this.#hasEnded) {
        if (!this.#signal.aborted) this.#outcome = { status: 'cancelled' };
        pass({ type: 'abort' });
      }
    } catch (error) {
      this.#isStreamBroken = !this.#finish;
      const isAbort = this.#signal.aborted && !this.#hasEnded;
      pass(isAbort ? { type: 'abort' } : { type: 'error', errorText: textFor(error, ui.onError) });
    }
    const outcome = this.#outcome ?? (await this.#outcomeOfFinish(ui.onError));
    this.#steps.endAll(outcome.status === 'error' ? 'error' : 'cancelled');
    this.#run.finish(outcome);
  }

  /** Aborts the model call if `read` could not follow it to its end. */
  abandon(): void {
    if (this.#isStreamBroken) this.#abandoning.abort();
  }

  get #hasEnded(): boolean {
    return Boolean(this.#outcome ?? this.#finish);
  }

  get #isCancelled(): boolean {
    return this.#signal.aborted && !isTimeout(this.#signal.reason);
  }

  #record(chunk: UIMessageChunk): void {
    this.frames.write(chunk);
    if (chunk.type === 'text-delta') this.#run.delta(chunk.delta);
    if (chunk.type === 'reasoning-delta') this.#run.delta(chunk.delta, 'reasoning');
    // A chat's user can read the run, so its error says no more than the response does.
    if (chunk.type === 'error') this.#outcome ??= { status: 'error', error: chunk.errorText };
    if (chunk.type === 'abort') {
      const error = chunk.reason ?? 'The call timed out.';
      this.#outcome ??= this.#isCancelled ? { status: 'cancelled' } : { status: 'error', code: 'timeout', error };
    }
  }

  async #outcomeOfFinish(onError: OnError): Promise<RunOutcome> {
    const outcome = outcomeOfFinish(this.#finish as FinishPart);
    try {
      if (outcome.status === 'success' && this.#hasOutput) await throwIfOutputIsInvalid(this.result);
      return outcome;
    } catch (error) {
      return { status: 'error', code: 'invalid-output', error: textFor(error, onError) };
    }
  }
}

function usageOf({ usage, finishReason, response }: Extract<TextStreamPart<ToolSet>, { type: 'finish-step' }>): object {
  return { usage, finishReason, response: { id: response.id, modelId: response.modelId } };
}

type OnError = ((error: unknown) => string) | undefined;

/** As in the SDK, a browser is told of an error only what `onError` chooses to tell. */
function textFor(error: unknown, onError: OnError): string {
  const masked = 'An error occurred.';
  try {
    return onError?.(error) ?? masked;
  } catch {
    return masked;
  }
}
