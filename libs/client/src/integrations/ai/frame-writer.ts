import type { LIMITS } from '../../protocol.js';
import type { BackgroundRun } from '../../background-run.js';
import { noteOnMissing, PROVIDER, type Frame, type Piece } from './frames.js';

const FRAME_BYTES: typeof LIMITS.frameBytes = 1024 * 1024;

/** A character of JSON text takes at most three bytes as part of a JSON string, so a piece always fits in a frame. */
const PIECE_CHARACTERS = 256 * 1024;

/** How much one run may store in pieces. This leaves most of the run's 32 MiB to the answer. */
const SPLIT_BYTES = 8 * 1024 * 1024;

const NOT_RECORDED = 'This could not be recorded.';

/**
 * The bytes in pieces of all the runs that have not started yet. A client holds only so much for those, and attachments
 * must not crowd out the answers.
 */
let heldBytes = 0;

/** Stores a run's frames. One that Runfeed refused would leave a gap that no reader can pass, so each is made to fit. */
export class FrameWriter {
  readonly #run: BackgroundRun;
  #room = SPLIT_BYTES;
  #hasStarted = false;

  constructor(run: BackgroundRun) {
    this.#run = run;
    void run.started.then(() => {
      this.#hasStarted = true;
      heldBytes -= SPLIT_BYTES - this.#room;
    });
  }

  /** `incomplete` tells the seal that the record lacks something. */
  write(frame: Frame): void {
    if (this.#store(frame) || this.#store({ ...withoutBulk(frame), incomplete: true })) return;
    this.#store({ type: 'omitted' });
  }

  /** Returns false, having stored nothing, if the frame is too large or is not JSON. */
  #store(frame: Frame & { incomplete?: true }): boolean {
    const json = jsonOf(frame);
    if (json === undefined) return false;
    const bytes = json.length < PIECE_CHARACTERS ? json.length : new TextEncoder().encode(json).length;
    if (bytes < FRAME_BYTES - 1024) {
      this.#run.native(PROVIDER, frame);
      return true;
    }
    if (bytes > (this.#hasStarted ? this.#room : SPLIT_BYTES - heldBytes)) return false;
    this.#room -= bytes;
    if (!this.#hasStarted) heldBytes += bytes;
    for (const piece of piecesOf(json)) this.#run.native(PROVIDER, piece);
    return true;
  }
}

function jsonOf(frame: Frame): string | undefined {
  try {
    return JSON.stringify(frame);
  } catch {
    return undefined;
  }
}

function* piecesOf(json: string): Generator<Piece> {
  for (let start = 0; start < json.length; start += PIECE_CHARACTERS) {
    const end = start + PIECE_CHARACTERS;
    yield { type: 'piece', text: json.slice(start, end), ...(end >= json.length && { last: true }) };
  }
}

function withoutBulk(frame: Frame): Frame {
  if (frame.type === 'tool-output-available') return { ...frame, output: NOT_RECORDED };
  if (frame.type === 'tool-input-available') return { ...frame, input: NOT_RECORDED };
  if (frame.type !== 'request') return frame;
  const parts = frame.message.parts.map((part) =>
    part?.type === 'file' && String(part.url).startsWith('data:')
      ? noteOnMissing(part.filename ?? part.mediaType)
      : part,
  );
  return { ...frame, message: { ...frame.message, parts } };
}
