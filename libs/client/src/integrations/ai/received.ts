import type { UIMessageChunk } from 'ai';
import type { Frame } from './frames.js';

/** Whether a chunk is a part of the answer itself, which must be shown exactly once. */
export const isContent = ({ type }: Frame): boolean => /^(text|reasoning|tool)-/.test(type);

/** Leaves out the fields that may be large, since the run may hold a note in their place. */
function keyOf(chunk: Frame): string {
  const { type, id, messageId, toolCallId, delta, inputTextDelta } = chunk as Record<string, unknown>;
  return JSON.stringify([type, id ?? messageId ?? toolCallId, delta ?? inputTextDelta]);
}

/**
 * The chunks that a response has brought. A route may write chunks of its own among the model's, so their number does not
 * tell where in the run the response broke off. The run's frames are looked for among them instead, in order.
 */
export class Received {
  readonly #keys: string[] = [];
  #lastContent = -1;
  /** The place after the last chunk that was matched with a frame. */
  #next = 0;

  add(chunk: UIMessageChunk): void {
    if (isContent(chunk)) this.#lastContent = this.#keys.length;
    this.#keys.push(keyOf(chunk));
  }

  /**
   * Takes the run's frames in order, and says how each stands to the response. It is `changed` if the response went on with
   * other content, as it does if the route rewrites the answer. The run cannot continue such a response.
   */
  match(frame: Frame): 'past' | 'new' | 'changed' {
    const at = this.#keys.indexOf(keyOf(frame), this.#next);
    if (at < 0 && this.#next <= this.#lastContent) return isContent(frame) ? 'changed' : 'past';
    this.#next = at < 0 ? this.#keys.length : at + 1;
    return at < 0 ? 'new' : 'past';
  }
}
