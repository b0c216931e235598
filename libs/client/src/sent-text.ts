import type { DeltaInput } from './protocol.js';

/** Deltas are joined up to this length, which keeps their number small and each within an item's limit. */
export const PIECE_CHARACTERS = 8192;

interface Piece extends DeltaInput {
  /** The byte offset at which the next text of its channel starts. */
  end: number;
  /** The size of the server's copy once it held all of this piece. */
  storedBytes: number;
}

const encoder = new TextEncoder();

/** The text that the server has taken. It keeps that only in Redis, so the writer holds on to it until the run ends. */
export class SentText {
  /** The size of the server's copy, as of its last answer. */
  storedBytes = 0;
  #pieces: Piece[] = [];
  readonly #latest = new Map<DeltaInput['channel'], Piece>();

  add(deltas: DeltaInput[], storedBytes = this.storedBytes): void {
    this.storedBytes = storedBytes;
    for (const { channel, offset, text } of deltas) {
      if (text === '') continue;
      const [last, end] = [this.#latest.get(channel), offset + encoder.encode(text).length];
      if (last?.end === offset && last.text.length + text.length <= PIECE_CHARACTERS) {
        Object.assign(last, { text: last.text + text, end, storedBytes });
      } else {
        const piece = { channel, offset, text, end, storedBytes };
        this.#pieces.push(piece);
        this.#latest.set(channel, piece);
      }
    }
  }

  /** Takes out what the server no longer has, now that its copy has shrunk to this size. */
  takeLost(storedBytes: number): DeltaInput[] {
    const lost = this.#pieces.filter((piece) => piece.storedBytes > storedBytes);
    this.#pieces = this.#pieces.filter((piece) => piece.storedBytes <= storedBytes);
    this.#latest.clear();
    this.storedBytes = storedBytes;
    return lost.map(({ channel, offset, text }) => ({ channel, offset, text }));
  }
}
