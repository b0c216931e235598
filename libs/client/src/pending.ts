/** Promises that something will want to wait for, whatever becomes of them. */
export class Pending {
  readonly #promises = new Set<Promise<unknown>>();

  add<T>(promise: Promise<T>): Promise<T> {
    this.#promises.add(promise);
    // The caller gets a promise of its own, so that a failure which it ignores is still an unhandled rejection.
    // It settles before `settled` does, which it would not after `finally`.
    return promise.then(
      (value) => {
        this.#promises.delete(promise);
        return value;
      },
      (error: unknown) => {
        this.#promises.delete(promise);
        throw error;
      },
    );
  }

  /** Waits for those added so far. */
  async settled(): Promise<void> {
    await Promise.allSettled(this.#promises);
  }
}
