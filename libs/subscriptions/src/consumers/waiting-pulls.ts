import { Injectable, type OnModuleDestroy, type OnModuleInit } from '@nestjs/common';
import { Database } from '#postgres';
import { FairLimiter, gauge, Loop } from '#runtime';
import { readReady } from './pull-store.js';

const POLL_MS = 100;
const MAX_WAITING = 4000;

/** The pulls that wait on this core. They hold no connection: one statement looks for all of them at the scan's marks. */
@Injectable()
export class WaitingPulls implements OnModuleInit, OnModuleDestroy {
  stopping = false;
  private isAsleep = true;
  private readonly count = gauge('waiting_pulls', 'Pulls that wait for an event.');
  private readonly slots = new FairLimiter({ of: 'waiting pulls', capacity: MAX_WAITING });
  private readonly loop = new Loop('Waking pulls', () => this.poll());
  private readonly byConsumer = new Map<string, Set<() => void>>();

  constructor(private readonly database: Database) {}

  onModuleInit(): void {
    this.loop.start();
  }

  onModuleDestroy(): Promise<void> {
    this.stopping = true;
    for (const waiting of this.byConsumer.values()) for (const wake of waiting) wake();
    return this.loop.stop();
  }

  /** Resolves when a pull is worth trying again, when the time is up, or when the caller leaves. */
  async wait(workspaceId: string, id: string, ms: number, signal: AbortSignal): Promise<void> {
    const slot = this.slots.take(workspaceId);
    const waiting = this.byConsumer.get(id) ?? new Set();
    let wake = (): void => {};
    const woken = new Promise<void>((resolve) => (wake = () => resolve()));
    const timer = setTimeout(wake, ms);
    signal.addEventListener('abort', wake);
    this.byConsumer.set(id, waiting.add(wake));
    this.count.inc();
    if (this.isAsleep) this.loop.wake();
    await woken;
    clearTimeout(timer);
    signal.removeEventListener('abort', wake);
    waiting.delete(wake);
    if (waiting.size === 0) this.byConsumer.delete(id);
    this.count.dec();
    slot.release();
  }

  private async poll(): Promise<number> {
    this.isAsleep = this.byConsumer.size === 0;
    if (this.isAsleep) return 60_000;
    for (const { id, is_gone } of await readReady(this.database.main, [...this.byConsumer.keys()])) {
      // Only one of a consumer's pulls can get the lease, so the one that has waited longest is woken.
      const waiting = [...(this.byConsumer.get(id) ?? [])];
      for (const wake of is_gone ? waiting : waiting.slice(0, 1)) wake();
    }
    return POLL_MS;
  }
}
