import { MockLanguageModelV3 } from 'ai/test';
import { waitFor } from '../harness/index.js';

export const USAGE = {
  inputTokens: { total: 12, noCache: 7, cacheRead: 5, cacheWrite: 0 },
  outputTokens: { total: 9, text: 6, reasoning: 3 },
};

/** One call of the model, whose parts the test gives one by one. */
export class ModelCall {
  isAborted = false;
  #hasText = false;

  constructor(prompt, { write, end }) {
    Object.assign(this, { prompt, write, end });
    write({ type: 'response-metadata', id: 'response-1', modelId: 'mock-1' });
  }

  say(delta) {
    if (!this.#hasText) this.write({ type: 'text-start', id: 't' });
    this.#hasText = true;
    this.write({ type: 'text-delta', id: 't', delta });
    return this;
  }

  use(toolName, input) {
    this.write({ type: 'tool-call', toolCallId: `call-${toolName}`, toolName, input: JSON.stringify(input) });
    this.finish('tool-calls');
  }

  finish(unified = 'stop') {
    if (this.#hasText) this.write({ type: 'text-end', id: 't' });
    this.write({ type: 'finish', finishReason: { unified, raw: unified }, usage: USAGE });
    this.end();
  }

  aborted() {
    return waitFor('the model call to be aborted', () => this.isAborted);
  }
}

export class ModelCalls {
  all = [];
  #taken = 0;

  next() {
    const index = this.#taken++;
    return waitFor(`call ${index} of the model`, () => this.all[index]);
  }
}

/** The SDK's mock model. As a provider's does, its stream fails when the call is aborted. */
export function mockModel() {
  const calls = new ModelCalls();
  const doStream = async ({ prompt, abortSignal }) => ({
    stream: new ReadableStream({
      start(parts) {
        const call = new ModelCall(prompt, { write: (part) => parts.enqueue(part), end: () => parts.close() });
        call.break = (error) => parts.error(error);
        const abort = () => {
          call.isAborted = true;
          parts.error(abortSignal.reason);
        };
        if (abortSignal.aborted) abort();
        abortSignal.addEventListener('abort', abort);
        calls.all.push(call);
      },
    }),
  });
  return { model: new MockLanguageModelV3({ doStream }), calls };
}
