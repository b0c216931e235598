import { Injectable, type OnModuleDestroy, type OnModuleInit } from '@nestjs/common';
import { LogTail, TailLoop, type NextPass } from '#log';
import { Database } from '#postgres';
import { FairLimiter, gauge } from '#runtime';
import { readWaited } from './pull-store.js';

const REST_MS = 100;
const MAX_WAITING = 4000;

/**
 * The pulls that wait on this core. They hold no connection. When one of their logs moves, one statement looks for all of
 * them at the scan's marks. It is repeated while a scan, a lease or a backoff is in the way, since those end with no event.
 */
@Injectable()
export class WaitingPulls implements OnModuleInit, OnModuleDestroy {
  stopping = false;
  private readonly count = gauge('waiting_pulls', 'Pulls that wait for an event.');
  private readonly slots = new FairLimiter({ of: 'waiting pulls', capacity: MAX_WAITING });
  private readonly loop: TailLoop;
  private readonly byConsumer = new Map<string, Set<() => void>>();

  /** How many pulls wait in each workspace. */
  private readonly workspaces = new Map<string, number>();

  constructor(
    private readonly database: Database,
    tail: LogTail,
  ) {
    this.loop = new TailLoop(tail, {
      name: 'Waking pulls',
      follows: (workspaceId) => this.workspaces.has(workspaceId),
      pass: () => this.look(),
    });
  }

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
    this.countIn(workspaceId, 1);
    this.loop.wake();
    await woken;
    clearTimeout(timer);
    signal.removeEventListener('abort', wake);
    waiting.delete(wake);
    if (waiting.size === 0) this.byConsumer.delete(id);
    this.countIn(workspaceId, -1);
    slot.release();
  }

  private countIn(workspaceId: string, change: 1 | -1): void {
    const count = (this.workspaces.get(workspaceId) ?? 0) + change;
    if (count > 0) this.workspaces.set(workspaceId, count);
    else this.workspaces.delete(workspaceId);
    this.count.inc(change);
  }

  private async look(): Promise<NextPass> {
    if (this.byConsumer.size === 0) return { unusedForMs: 60_000 };
    const consumers = await readWaited(this.database.main, [...this.byConsumer.keys()]);
    for (const { id, is_gone, is_ready } of consumers) {
      // Only one of a consumer's pulls can get the lease, so the one that has waited longest is woken.
      const waiting = [...(this.byConsumer.get(id) ?? [])];
      for (const wake of is_gone ? waiting : waiting.slice(0, Number(is_ready))) wake();
    }
    return { restMs: REST_MS, hasMore: consumers.length > 0 };
  }
}
