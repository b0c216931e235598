import type { Run } from '#client';

/** The latest `capacity` runs, each once, in the order in which they last changed. */
export class RunBuffer {
  /** Whether a run has been pushed out to make room. */
  overflowed = false;
  readonly #runs = new Map<string, Run>();

  constructor(readonly capacity: number) {}

  /** False for a repeat: across workspaces, history may be ahead of its cursor, and only `seq` tells. */
  add(run: Run): boolean {
    const held = this.#runs.get(run.id);
    if (held && held.seq >= run.seq) return false;
    this.#runs.delete(run.id);
    this.#runs.set(run.id, run);
    for (const oldest of this.#runs.keys()) {
      if (this.#runs.size <= this.capacity) break;
      this.#runs.delete(oldest);
      this.overflowed = true;
    }
    return true;
  }

  has(id: string): boolean {
    return this.#runs.has(id);
  }

  remove(id: string): void {
    this.#runs.delete(id);
  }

  newestFirst(): Run[] {
    return [...this.#runs.values()].reverse();
  }
}
