const BUSY_FOR_MS = 30_000;

/** The wait between polls: short for a while after any that found work, and longer when idle. */
export class PollInterval {
  private busyAt = -Infinity;

  constructor(
    private readonly busyMs: number,
    private readonly idleMs: number,
  ) {}

  after(foundWork: boolean): number {
    const now = performance.now();
    if (foundWork) this.busyAt = now;
    return now - this.busyAt < BUSY_FOR_MS ? this.busyMs : this.idleMs;
  }
}
