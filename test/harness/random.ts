import { randomInt } from 'node:crypto';

/** A repeatable source of choices (mulberry32). */
export class Random {
  #state;

  constructor(seed) {
    this.#state = seed;
  }

  /** In [0, 1). */
  next() {
    this.#state = (this.#state + 0x6d2b79f5) | 0;
    let bits = Math.imul(this.#state ^ (this.#state >>> 15), this.#state | 1);
    bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
    return ((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32;
  }

  /** Both ends included. */
  int(min, max) {
    return min + Math.floor(this.next() * (max - min + 1));
  }

  chance(probability) {
    return this.next() < probability;
  }

  pick(items) {
    return items[this.int(0, items.length - 1)];
  }

  /** Between `min` and `max` different items. */
  some(items, min, max) {
    const rest = [...items];
    const length = Math.min(this.int(min, max), rest.length);
    return Array.from({ length }, () => rest.splice(this.int(0, rest.length - 1), 1)[0]);
  }

  /** A source of its own for a concurrent task, whose choices then do not depend on the order of scheduling. */
  fork() {
    return new Random(this.int(0, 2 ** 31));
  }
}

/** Runs `body` with a fresh seed, or with `SEED` from the environment. A failure names the seed. */
export async function withSeed(body) {
  const seed = process.env.SEED ? Number(process.env.SEED) : randomInt(2 ** 31);
  try {
    return await body(new Random(seed));
  } catch (error) {
    error.message = `[repeat with SEED=${seed}] ${error.message}`;
    throw error;
  }
}
