import { setTimeout as sleep } from 'node:timers/promises';

/**
 * Polls until `probe` gives something truthy, and returns that. An error from `probe` ends the wait.
 * `what` may be a function, to describe the state at the moment of giving up.
 */
export async function waitFor(what, probe, { timeoutMs = 20_000, intervalMs = 10 } = {}) {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const value = await probe();
    if (value) return value;
    if (performance.now() > deadline) {
      throw new Error(`Waited ${timeoutMs} ms for ${typeof what === 'function' ? what() : what}`);
    }
    await sleep(intervalMs);
  }
}
