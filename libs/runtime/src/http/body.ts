import { promisify } from 'node:util';
import { brotliDecompress, gunzip, inflate } from 'node:zlib';
import type { FastifyRequest } from 'fastify';
import type { ZodType } from 'zod';
import {
  invalid,
  LIMITS,
  parseShortJsonBody,
  parseJsonBodyInSteps,
  Problem,
  validateBody,
  validateInSteps,
  type Pausable,
} from '#protocol';
import type { FairLimiter, Share } from '../concurrency/fair-limiter.js';
import { runInSlices } from '../concurrency/slices.js';
import { timerMs } from '../timers.js';
import { DECOMPRESSIONS, LARGE_BODIES, SMALL_BODIES, SMALL_BYTES, UPLOADS, weightOfBody } from './budgets.js';

const DECOMPRESSORS = new Map([
  ['gzip', promisify(gunzip)],
  ['x-gzip', promisify(gunzip)],
  ['deflate', promisify(inflate)],
  ['br', promisify(brotliDecompress)],
]);

const JSON_TYPE = /^application\/([\w.-]+\+)?json\s*(;|$)/i;

/** An upload that makes less progress than this is refused with 408. */
const MIN_PROGRESS = { bytes: 1024, seconds: timerMs('upload_progress', 10_000) / 1000 };

const tooLarge = (): Problem =>
  new Problem('too_large', `The body is larger than ${LIMITS.bodyBytes / 2 ** 20} MiB. Split the batch.`);
const cutOff = (): Problem => invalid({ field: 'body', detail: 'Cut off before its end.' });
const stalled = (): Problem =>
  new Problem('request_timeout', `Under 1 KiB of the body came in ${MIN_PROGRESS.seconds} s. Send the request again.`);

const UTF8 = new TextDecoder('utf-8', { fatal: true });

function decode(bytes: Buffer): string {
  try {
    return UTF8.decode(bytes);
  } catch {
    const detail = 'Not UTF-8. Save or encode it as UTF-8. If it is gzipped, add the header "Content-Encoding: gzip".';
    throw invalid({ field: 'body', detail });
  }
}

/** All the work on a body of this size is far shorter than a slice, so it is done at once. */
const TINY_BYTES = 2000;

export function hasTinyBody({ headers }: FastifyRequest): boolean {
  return Number(headers['content-length']) <= TINY_BYTES && headers['content-encoding'] === undefined;
}

/** Reads, parses and checks a request's body. */
export function readBody({ body }: FastifyRequest, schema: ZodType): unknown {
  return body instanceof PendingBody ? body.checked(schema) : validateBody(schema, body);
}

/**
 * A body that is still on the wire. It is read after the guard, so a caller without a key costs no memory, and all that it
 * then costs is charged to its tenant. Each stage reserves the most that it may need before it starts.
 */
export class PendingBody {
  private readonly shares: Share[] = [];
  private upload?: Share;
  private released = false;

  constructor(private readonly request: FastifyRequest) {}

  get tenant(): string {
    return this.request.tenant ?? '';
  }

  async checked(schema: ZodType): Promise<unknown> {
    // Node hands over a request before the body that came in the same packet, and that body before any microtask.
    await Promise.resolve();
    const bytes = this.takeIfTiny();
    if (bytes) return validateBody(schema, parseShortJsonBody(decode(bytes)));
    return runInSlices(this.tenant, validateInSteps(schema, await this.json()));
  }

  /** Takes a tiny JSON body if all of it is here, and there is room for it. That needs no timer, listener or slice. */
  private takeIfTiny(): Buffer | undefined {
    const { raw, headers } = this.request;
    const size = raw.readableLength;
    const isHere = size > 0 && size === Number(headers['content-length']) && !raw.destroyed && !this.released;
    if (!isHere || !hasTinyBody(this.request) || !JSON_TYPE.test(headers['content-type'] ?? '')) return undefined;
    const share = SMALL_BODIES.tryTake(this.tenant, weightOfBody(size));
    if (!share) return undefined;
    this.shares.push(share);
    return raw.read() as Buffer;
  }

  /** Returns `undefined` if the body is empty. */
  async json(): Promise<unknown> {
    const parsed = await this.parsed((bytes) => {
      if (JSON_TYPE.test(this.request.headers['content-type'] ?? ''))
        return parseJsonBodyInSteps(decode(bytes), LIMITS.bodyValues);
      const detail = `Must be application/json. With curl, add -H 'Content-Type: application/json'.`;
      throw invalid({ field: 'Content-Type', detail });
    });
    return parsed?.body;
  }

  /**
   * Decompresses the body and parses it in slices. `values` is the memory that the result holds, counted in JSON values.
   * Returns `undefined` if the body is empty.
   */
  async parsed<T extends { values: number }>(parse: (bytes: Buffer) => Pausable<T>): Promise<T | undefined> {
    const received = await this.receive();
    if (received.length === 0) return undefined;
    const encoding = this.request.headers['content-encoding']?.toLowerCase() ?? 'identity';
    // Most bodies are small, so try a small limit first. A body that exceeds it is decompressed again, once memory
    // for the largest possible body has been reserved.
    const plain = encoding === 'identity' ? received : await this.decompress(received, encoding, SMALL_BYTES);
    const mostBytes = plain?.length ?? LIMITS.bodyBytes;
    const memory = await this.hold(mostBytes > SMALL_BYTES ? LARGE_BODIES : SMALL_BODIES, weightOfBody(mostBytes));
    const bytes = plain ?? (await this.decompress(received, encoding, LIMITS.bodyBytes));
    if (!bytes) throw tooLarge();
    this.upload?.release();

    const result = await runInSlices(this.tenant, parse(bytes));
    memory.shrinkTo(weightOfBody(bytes.length, result.values));
    return result;
  }

  /** Call once the reply has been sent, as what was made from the body lives until then. */
  release(): void {
    this.released = true;
    for (const share of this.shares) share.release();
  }

  private async hold(budget: FairLimiter, weight: number): Promise<Share> {
    const share = await budget.acquire(this.tenant, { weight });
    this.shares.push(share);
    if (!this.released) return share;
    // The request was refused meanwhile, for its query string or a stalled upload.
    share.release();
    throw cutOff();
  }

  private receive(): Promise<Buffer> {
    const { raw } = this.request;
    const declared = Number(raw.headers['content-length'] ?? LIMITS.bodyBytes);
    if (declared > LIMITS.bodyBytes) throw tooLarge();
    if (raw.destroyed) throw cutOff();

    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      let [size, sizeAtCheck] = [0, 0];
      const progressCheck = setInterval(() => {
        if (size - sizeAtCheck < MIN_PROGRESS.bytes && !raw.isPaused()) fail(stalled());
        sizeAtCheck = size;
      }, MIN_PROGRESS.seconds * 1000);
      // The rest is read and dropped, since a client that is still sending would miss the answer.
      const fail = (error: unknown): void => {
        clearInterval(progressCheck);
        raw.off('data', onData).resume();
        chunks.length = 0;
        reject(error as Error);
      };
      const resumeUpload = (upload: Share): void => {
        this.upload = upload;
        sizeAtCheck = size;
        if (!raw.readableEnded) progressCheck.refresh();
        raw.resume();
      };
      const onData = (chunk: Buffer): void => {
        const wasSmall = size <= SMALL_BYTES;
        if ((size += chunk.length) > LIMITS.bodyBytes) return fail(tooLarge());
        chunks.push(chunk);
        if (!wasSmall || size <= SMALL_BYTES) return;
        raw.pause();
        this.hold(UPLOADS, declared).then(resumeUpload, fail);
      };
      raw.on('data', onData).on('error', () => fail(cutOff()));
      raw.on('end', () => {
        clearInterval(progressCheck);
        resolve(chunks.length === 1 && chunks[0] ? chunks[0] : Buffer.concat(chunks.splice(0)));
      });
    });
  }

  /** Returns `undefined` if the body decompresses to more than `maxBytes`. */
  private async decompress(bytes: Buffer, encoding: string, maxBytes: number): Promise<Buffer | undefined> {
    const decompressor = DECOMPRESSORS.get(encoding);
    if (!decompressor) throw invalid({ field: 'Content-Encoding', detail: 'Use gzip, deflate or br, or none.' });
    const options = { maxOutputLength: maxBytes, chunkSize: Math.min(maxBytes, 256 * 1024) };
    return DECOMPRESSIONS.run(this.tenant, () =>
      decompressor(bytes, options).catch((error: unknown) => {
        if (error instanceof RangeError) return undefined;
        throw invalid({ field: 'body', detail: `Not valid ${encoding}. Check the Content-Encoding header.` });
      }),
    );
  }
}
