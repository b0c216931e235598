import { Problem } from '#protocol';

/** Runs so many tasks at once. Tenants take turns, so a long queue of one delays another by a single task. */
export class FairLimiter {
  private readonly queues = new Map<string, (() => void)[]>();
  private running = 0;

  constructor(
    private readonly concurrency: number,
    private readonly maxWaitingPerTenant = Infinity,
  ) {}

  async run<T>(tenant: string, task: () => Promise<T>): Promise<T> {
    if (this.running < this.concurrency) this.running++;
    else await this.waitForTurn(tenant);
    try {
      return await task();
    } finally {
      this.passOn();
    }
  }

  private waitForTurn(tenant: string): Promise<void> {
    const queue = this.queues.get(tenant) ?? [];
    if (queue.length >= this.maxWaitingPerTenant) {
      throw new Problem('rate_limited', 'Too many requests of this workspace are waiting. Send fewer at a time.');
    }
    this.queues.set(tenant, queue);
    return new Promise((resolve) => queue.push(resolve));
  }

  private passOn(): void {
    for (const [tenant, queue] of this.queues) {
      const next = queue.shift();
      this.queues.delete(tenant);
      if (queue.length > 0) this.queues.set(tenant, queue);
      return next?.();
    }
    this.running--;
  }
}
