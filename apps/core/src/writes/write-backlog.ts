import { Problem } from '#protocol';
import { gauge } from '#runtime';

const queued = gauge('queued_writes', 'Events that wait for their commit; a large one counts once per 4 KiB.');

/** Bounds what waits for a commit. One workspace may take half, so its flood leaves room for the others. */
export class WriteBacklog {
  private readonly byWorkspace = new Map<string, number>();
  private total = 0;

  constructor(private readonly limit: number) {
    Object.assign(queued, { collect: () => queued.set(this.total) });
  }

  add(workspaceId: string, weight: number): void {
    const own = this.byWorkspace.get(workspaceId) ?? 0;
    if (own > 0 && own + weight > this.limit / 2) {
      throw new Problem(
        'rate_limited',
        'Too many writes of this workspace are waiting. Nothing was written; slow down.',
      );
    }
    if (this.total > 0 && this.total + weight > this.limit) {
      throw new Problem('unavailable', 'Too many writes are waiting. Nothing was written; try again shortly.');
    }
    this.byWorkspace.set(workspaceId, own + weight);
    this.total += weight;
  }

  remove(workspaceId: string, weight: number): void {
    const left = (this.byWorkspace.get(workspaceId) ?? 0) - weight;
    if (left > 0) this.byWorkspace.set(workspaceId, left);
    else this.byWorkspace.delete(workspaceId);
    this.total -= weight;
  }
}
