// What is particular to background writes, whose failure no caller sees: they outlast an outage, and what must be given up
// is counted for the server.
import { isTransient } from './errors.js';
import { sleep } from './transport.js';

type Exits = { once?: (event: 'beforeExit', listener: () => void) => unknown };

const pauses = new Set<() => void>();
let isListening = false;

/** A pause that does not keep the process alive. It gives false if it ended because the process has nothing else left to do. */
export async function pauseUnlessExiting(ms: number, signal?: AbortSignal): Promise<boolean> {
  if (!isListening) {
    isListening = true;
    (globalThis as { process?: Exits }).process?.once?.('beforeExit', () => {
      isListening = false;
      for (const end of pauses) end();
    });
  }
  let end = (): void => {};
  const exiting = new Promise<boolean>((resolve) => pauses.add((end = () => resolve(false))));
  const goesOn = await Promise.race([sleep(ms, signal, { ref: false }).then(() => true), exiting]);
  pauses.delete(end);
  return goesOn;
}

type Send = (workspace: string | undefined, count: number) => Promise<unknown>;

/** Counts the writes that were given up, and tells Runfeed once it answers again. */
export class DroppedWrites {
  /** Settles when the reports that are under way have ended. It never rejects. */
  reported = Promise.resolve();
  readonly #counts = new Map<string | undefined, number>();
  readonly #send: Send;
  #isSending = false;

  constructor(send: Send) {
    this.#send = send;
  }

  add(workspace: string | undefined, count = 1): void {
    this.#counts.set(workspace, (this.#counts.get(workspace) ?? 0) + count);
  }

  /** Call it when Runfeed has answered. Reports go out one after another, each with what was dropped meanwhile. */
  report(): void {
    if (this.#isSending || this.#counts.size === 0) return;
    this.#isSending = true;
    this.reported = this.#sendAll().finally(() => (this.#isSending = false));
  }

  async #sendAll(): Promise<void> {
    for (const [workspace, count] of this.#counts) {
      this.#counts.delete(workspace);
      try {
        await this.#send(workspace, count);
      } catch (error) {
        if (isTransient(error)) return this.add(workspace, count);
      }
    }
  }
}
