import { generateId, type UIMessageChunk } from 'ai';
import { TURN_CHUNK } from './frames.js';
import { isContent } from './received.js';

/** The id by which a request's run is found. The browser proposes one, and the response names another if that got lost. */
export class TurnId {
  value = generateId();
  /** Resolves once the response can no longer change the id. */
  readonly settled: Promise<void>;
  #settle = (): void => {};

  constructor() {
    this.settled = new Promise((resolve) => (this.#settle = resolve));
  }

  /** Reads the response up to the start of the answer. It never rejects. */
  async listen(response: Promise<ReadableStream<UIMessageChunk>>): Promise<void> {
    try {
      const reader = (await response).getReader();
      for (let read = await reader.read(); !read.done && !isContent(read.value); read = await reader.read()) {
        if (read.value.type !== TURN_CHUNK) continue;
        this.value = String(read.value.data);
        break;
      }
      reader.cancel().catch(() => {});
    } catch {
      // The chat reads the same response, and reports its failure.
    }
    this.#settle();
  }
}
