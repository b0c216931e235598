import { setImmediate as nextTick } from 'node:timers/promises';
import type { Pausable } from '#protocol';
import { FairLimiter } from './fair-limiter.js';

/** How long a computation may block the event loop before sockets and timers are served again. */
const SLICE_MS = 2;

const eventLoop = new FairLimiter({ of: 'computations', capacity: 1 });
/** The time that each tenant has computed for in this tick of the event loop. */
const spentMs = new Map<string, number>();

/** A computation still gets a slice after this many ticks, however many connections come. */
const MAX_ACCEPTING_TICKS = 100;
let hasAccepted = false;

/**
 * Node accepts one connection in each tick of the event loop. With a slice in every tick, a client would wait for seconds
 * behind another's thousand connections. So long computations stand back while connections are being accepted.
 */
export function noteConnection(): void {
  hasAccepted = true;
}

let quietTick: Promise<void> | undefined;

async function passQuietTick(): Promise<void> {
  let ticks = 0;
  do {
    hasAccepted = false;
    await nextTick();
  } while (hasAccepted && ++ticks < MAX_ACCEPTING_TICKS);
  quietTick = undefined;
}

const untilQuietTick = (): Promise<void> => (quietTick ??= passQuietTick());

/** How many requests of one tenant start at once. The count begins anew after `ms`. */
const BURST = { requests: 20, ms: 100 };
const started = new Map<string, number>();

/** One tenant may start half of these requests in a tick, which takes about as long as a slice. */
const starts = new FairLimiter({ of: 'requests that start', capacity: 16 });

/**
 * Requests beyond their tenant's burst start a few to a tick, after the connections that are waiting. This caps no rate, but
 * another tenant's request no longer waits until a thousand of them have been handled.
 */
export function turnToStart(tenant: string): Promise<void> | undefined {
  if (started.size === 0) setTimeout(() => started.clear(), BURST.ms).unref();
  const count = (started.get(tenant) ?? 0) + 1;
  started.set(tenant, count);
  return count > BURST.requests ? starts.run(tenant, untilQuietTick) : undefined;
}

function runSlice<T>(tenant: string, steps: Pausable<T>): IteratorResult<void, T> {
  if (spentMs.size === 0) setImmediate(() => spentMs.clear());
  const startedAt = performance.now() - (spentMs.get(tenant) ?? 0);
  try {
    let step = steps.next();
    while (!step.done && performance.now() - startedAt < SLICE_MS) step = steps.next();
    return step;
  } finally {
    spentMs.set(tenant, performance.now() - startedAt);
  }
}

/**
 * Runs a computation whose length a tenant controls. It starts at once if the tenant has time left in this tick, so a
 * small request never waits for another tenant's large ones. The rest runs in slices, of which tenants get one in turn.
 */
export async function runInSlices<T>(tenant: string, steps: Pausable<T>): Promise<T> {
  const hasTime = (): boolean => (spentMs.get(tenant) ?? 0) < SLICE_MS;
  let step = hasTime() ? runSlice(tenant, steps) : undefined;
  while (!step?.done) {
    step = await eventLoop.run(tenant, async () => {
      if (!hasTime()) await untilQuietTick();
      return runSlice(tenant, steps);
    });
  }
  return step.value;
}
