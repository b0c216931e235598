import { LIMITS, Problem } from '#protocol';
import { gauge } from '../metrics.js';

/** Bodies this small pass a spent budget, so that one client's uploads cannot shut out everyone's single runs. */
const FREE_BYTES = 16 * 1024;

const reservedBytes = gauge('body_bytes', 'Bytes of large bodies that are being handled.', 'of');

/** The memory that this process spends on one kind of body. */
export class ByteBudget {
  private reserved = 0;

  constructor(
    private readonly kind: string,
    private readonly limit: number,
  ) {}

  /** Takes more, or with a negative number gives back. */
  change(bytes: number): void {
    if (this.reserved + bytes > this.limit) {
      throw new Problem('unavailable', `Too many large ${this.kind} are being handled at once. Try again shortly.`);
    }
    reservedBytes.set({ of: this.kind }, (this.reserved += bytes));
  }
}

export const REQUESTS = new ByteBudget('requests', 4 * LIMITS.bodyBytes);
export const REPLIES = new ByteBudget('replies', 8 * LIMITS.pageBytes);

/** One body's share of a budget. */
export class Reservation {
  private bytes = 0;
  private released = false;

  constructor(private readonly budget: ByteBudget) {}

  /** Raises the share to `bytes`, or throws. */
  growTo(bytes: number): void {
    if (bytes <= FREE_BYTES || bytes <= this.bytes || this.released) return;
    this.budget.change(bytes - this.bytes);
    this.bytes = bytes;
  }

  release(): void {
    if (this.bytes > 0 && !this.released) this.budget.change(-this.bytes);
    this.released = true;
  }
}
