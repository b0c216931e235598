import { LIMITS, Problem } from '#protocol';
import { gauge } from '../metrics.js';

const TOTAL_BYTES = 4 * LIMITS.bodyBytes;

/** Bodies this small pass a spent budget, so that one client's uploads cannot shut out everyone's single runs. */
const FREE_BYTES = 16 * 1024;

const reservedBytes = gauge('request_body_bytes', 'Bytes of large request bodies that are being handled.');
let reservedByAll = 0;

/** One request's share of the memory that this process spends on bodies. */
export class BodyBudget {
  private reserved = 0;
  private released = false;

  /** Raises the share to `bytes`, or throws. */
  reserve(bytes: number): void {
    if (bytes <= FREE_BYTES || bytes <= this.reserved || this.released) return;
    if (reservedByAll + bytes - this.reserved > TOTAL_BYTES) {
      throw new Problem('unavailable', 'Too many large bodies are being handled at once. Try again shortly.');
    }
    this.resize(bytes);
  }

  release(): void {
    this.released = true;
    if (this.reserved > 0) this.resize(0);
  }

  private resize(bytes: number): void {
    reservedByAll += bytes - this.reserved;
    this.reserved = bytes;
    reservedBytes.set(reservedByAll);
  }
}
