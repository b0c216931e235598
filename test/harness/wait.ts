import { setTimeout as sleep } from 'node:timers/promises';

/** Only a failing test waits this long, so it allows for a machine that is several times slower than usual. */
const PATIENCE_MS = 60_000;

const SLOWEST_POLL_MS = 200;

/**
 * Polls until `probe` gives something truthy, and returns that. An error from `probe` ends the wait.
 * `what` may be a function, to describe the state at the moment of giving up.
 */
export async function waitFor(what, probe, { timeoutMs = PATIENCE_MS, intervalMs = 10 } = {}) {
  const start = performance.now();
  for (;;) {
    const result = probe();
    const value = await result;
    if (value) return value;
    const waitedMs = performance.now() - start;
    if (waitedMs > timeoutMs) {
      throw new Error(`Waited ${timeoutMs} ms for ${typeof what === 'function' ? what() : what}`);
    }
    // A probe that asks a server takes CPU from the work that it waits for, so it slows down as the wait grows.
    await sleep(Math.max(intervalMs, result instanceof Promise ? Math.min(waitedMs / 8, SLOWEST_POLL_MS) : 0));
  }
}
