export interface Pace {
  /** A group waits at most until this long after the last one began. */
  ms: number;
  /** A group of so many writes waits no longer. */
  enough: number;
}

/** How often a group waits in full, to find out whether that would bring more writes. */
const TRY_EVERY_MS = 1000;

/** A wait that gathers fewer writes saves too little to be worth their delay. */
const FEWEST = 4;

interface Filling {
  missing: number;
  filled: Promise<void>;
  end: () => void;
}

/**
 * Decides how long a group waits for more writes. A commit costs as much as about ten more events in one, over all
 * processes, so under a steady load each group waits in full.
 *
 * Clients that each await their reply send nothing more during a wait. So once the second half of a wait has brought nothing, a
 * group only waits until it is as large as the last. A lone client never waits.
 */
export class Pacer {
  private wanted = 0;
  private beganAt = -Infinity;
  private joinedAt = -Infinity;
  private triedAt = -Infinity;
  private filling?: Filling;

  constructor(private readonly pace: Pace) {}

  /** Resolves when a group that has so many writes should begin. Returns nothing if that is now. */
  fill(writes: number): Promise<void> | undefined {
    const leftMs = this.beganAt + this.pace.ms - performance.now();
    if (leftMs < 1 || writes >= this.wanted) return undefined;
    let resolve: () => void;
    const filled = new Promise<void>((given) => (resolve = given));
    const end = (): void => {
      clearTimeout(timer);
      this.filling = undefined;
      resolve();
    };
    const timer = setTimeout(end, leftMs);
    this.filling = { missing: this.wanted - writes, filled, end };
    return filled;
  }

  /** Counts a write for the group that is filling, if there is one, and resolves when that is about to begin. */
  join(): Promise<void> | undefined {
    const { filling } = this;
    if (!filling) return undefined;
    this.joinedAt = performance.now();
    if (--filling.missing === 0) filling.end();
    return filling.filled;
  }

  began(writes: number): void {
    const now = performance.now();
    const { ms, enough } = this.pace;
    const isSteady = writes >= FEWEST && this.joinedAt > this.beganAt + ms / 2;
    const waitsInFull = isSteady || (writes > 1 && now - this.triedAt > TRY_EVERY_MS);
    if (waitsInFull) this.triedAt = now;
    this.wanted = waitsInFull ? enough : writes >= FEWEST ? Math.min(writes, enough) : 0;
    this.beganAt = now;
  }
}
