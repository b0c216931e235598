import { PassThrough } from 'node:stream';
import type { FastifyReply } from 'fastify';
import type { FormatName } from './formats/formats.js';
import type { Result } from './stream-rows.js';

/** A result up to this size is buffered whole, so that a failure can still be sent as an HTTP status. */
const HELD_CHARACTERS = 256 * 1024;

export const MEDIA_TYPES: Record<FormatName, string> = {
  json: 'application/json',
  ndjson: 'application/x-ndjson',
  csv: 'text/csv',
};

/** Sends a result over HTTP. A failure while streaming breaks the connection, so a partial result never looks whole. */
export class ResultReply {
  private held = '';
  private stream?: PassThrough;

  constructor(
    private readonly reply: FastifyReply,
    private readonly format: FormatName,
  ) {}

  /** It never settles if the client leaves, so its caller must watch for that. */
  readonly write = (text: string): Promise<void> | void => {
    if (!this.stream && (this.held += text).length < HELD_CHARACTERS) return;
    const chunk = this.stream ? text : this.held;
    const stream = (this.stream ??= this.begin());
    this.held = '';
    return stream.write(chunk) ? undefined : new Promise((resolve) => stream.once('drain', resolve));
  };

  complete({ tail, truncated }: Pick<Result, 'tail' | 'truncated'>): void {
    if (this.stream) this.stream.end(tail);
    else
      this.typed()
        .header('runfeed-truncated', String(truncated))
        .send(this.held + tail);
  }

  /** Breaks the connection if the status has already been sent, and says whether it did. */
  breakOff(): boolean {
    if (this.stream) this.reply.raw.destroy();
    return this.stream !== undefined;
  }

  private begin(): PassThrough {
    const stream = new PassThrough();
    this.typed().header('x-accel-buffering', 'no').send(stream);
    return stream;
  }

  private typed(): FastifyReply {
    const headers = { 'cache-control': 'no-store', 'x-content-type-options': 'nosniff' };
    return this.reply.headers(headers).type(`${MEDIA_TYPES[this.format]}; charset=utf-8`);
  }
}
