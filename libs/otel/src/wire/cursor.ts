import type { Field, Type } from 'protobufjs/light.js';
import { LIMITS, Problem, type Pausable } from '#protocol';

/** A message of up to this size is decoded in one call, which takes less than a slice whatever it holds. */
export const SHORT_BYTES = 16 * 1024;

/** Stands for a message that is too long to decode in one call. */
export const LONG = Symbol('Long');

/** A message cannot be decoded. The cursor has moved past it, so the messages after it can still be read. */
export class Unreadable extends Error {}

export type Visit = (field: Field) => Pausable<void>;

/** Moves once through a body, from its start to its end. Each encoding has one. */
export abstract class Cursor {
  private parts = 0;

  /**
   * Walks through the message at the cursor. It calls `visit` at the value of each field that `type` knows, and at each
   * item if the field repeats. `visit` must move past that value.
   */
  abstract walk(type: Type, visit: Visit): Pausable<void>;

  /** Decodes the value at the cursor and moves past it. At a long message it gives `LONG`, and stays. */
  abstract decode(field: Field): Pausable<unknown>;

  /** Walks through the whole body. */
  abstract walkBody(type: Type, visit: Visit): Pausable<void>;

  /** A part may be two bytes long, so the size of a body alone would allow millions of steps. */
  protected countPart(): void {
    if (++this.parts <= LIMITS.bodyValues) return;
    throw new Problem('too_large', `The body has more than ${LIMITS.bodyValues} parts. Send smaller batches.`);
  }
}
