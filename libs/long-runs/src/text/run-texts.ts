import { LIMITS } from '#protocol';
import { connectRedis, failFast, inOneWrite, type RedisClient } from '#redis';
import { SETTINGS, type Settings } from '#runtime';
import { textKey, topicOf, type RunAddress } from './redis-keys.js';
import { ENDED_SECONDS, reservationFor, RUNNING_SECONDS, TextBudget, type TextRefusal } from './text-budget.js';

/** A delta as it was posted. Readers put pieces in order and drop repeats, so a write need only append. */
export type TextPiece = [channel: string, offset: number, text: string];

/** What a core knows about a run whose deltas it accepts. */
export interface TextWriter extends RunAddress {
  run_id: string;
  /** The text channels that have had text. */
  channels: string[];
  /** How many bytes this core knows to be reserved for the run's text. */
  reservedBytes: number;
}

/**
 * Each piece is stored as a comma and its JSON. A final full stop means that the run has ended. If the pieces need more
 * room than is reserved, the script returns the size needed. It does so too if the text is missing, because the
 * reservation may have been lost with it. A text only grows, so one that is smaller than its writer knows it to be has
 * lost its end. Nothing is appended to it then, so that the writer learns of the loss even if it misses this answer.
 */
const APPEND_TEXT = `
  local topic, run, pieces, reserved, justReserved = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[5]), ARGV[6] == '1'
  local size = redis.call('STRLEN', KEYS[1])
  if size > 0 and redis.call('GETRANGE', KEYS[1], -1, -1) == '.' then return { 'ended', size } end
  if size < tonumber(ARGV[4]) then return { 'lost', size } end
  if pieces == '' then return { 'appended', size } end
  if size + #pieces > ${LIMITS.textBytes} then return { 'full', size } end
  if size + #pieces > reserved or (size == 0 and not justReserved) then return size + #pieces end
  redis.call('APPEND', KEYS[1], pieces)
  if size == 0 then redis.call('EXPIRE', KEYS[1], ${RUNNING_SECONDS}) end
  redis.call('PUBLISH', topic, run .. pieces)
  return { 'appended', size + #pieces }`;

const END_TEXT = `
  if redis.call('EXPIRE', KEYS[1], ${ENDED_SECONDS}) == 1 then redis.call('APPEND', KEYS[1], '.') end`;

export type AppendOutcome = 'appended' | 'ended' | 'lost' | 'full' | TextRefusal;

type Appended = [outcome: AppendOutcome, storedBytes: number];

interface WithScripts {
  appendText: (
    key: string,
    topic: string,
    runId: string,
    pieces: string,
    knownBytes: number,
    reservedBytes: number,
    justReserved: number,
  ) => Promise<Appended | number>;
  endText: (key: string) => Promise<unknown>;
}

export function decodePieces(stored: string): TextPiece[] {
  return JSON.parse(`[${stored.slice(1, stored.lastIndexOf(']') + 1)}]`) as TextPiece[];
}

/** Stores runs' text in Redis, and signals new text and native frames. Commands fail while Redis is down. */
export class RunTexts {
  private readonly redis: RedisClient & WithScripts;
  private readonly budget: TextBudget;

  constructor(url: string, budgetBytes: number) {
    const redis = connectRedis(url, "runs' text", failFast(1500));
    redis.defineCommand('appendText', { lua: APPEND_TEXT, numberOfKeys: 1 });
    redis.defineCommand('endText', { lua: END_TEXT, numberOfKeys: 1 });
    this.redis = redis as RedisClient & WithScripts;
    this.budget = new TextBudget(redis, budgetBytes);
  }

  /** Stores and publishes in one step, so whoever subscribes and then reads misses nothing. */
  async append(
    epoch: string,
    run: TextWriter,
    pieces: TextPiece[],
    newChannels: string[],
    knownBytes = 0,
  ): Promise<Appended> {
    const { workspace_id, run_id } = run;
    const text = [
      textKey(epoch, run_id),
      topicOf(epoch, run),
      run_id,
      pieces.length > 0 ? `,${JSON.stringify(pieces).slice(1, -1)}` : '',
      knownBytes,
    ] as const;
    // Passing 0 forces a reservation, which must count a new text channel even if there is room.
    const reservedBytes = newChannels.length > 0 ? 0 : run.reservedBytes;
    // A run's first text is sure to need a reservation, so a short one asks for that at once.
    const size = Buffer.byteLength(text[3]);
    const isFirst = run.channels.length === 0 && knownBytes === 0 && size > 0 && size <= reservationFor(1);
    let outcome = isFirst ? size : await inOneWrite(this.redis, () => this.redis.appendText(...text, reservedBytes, 0));
    while (typeof outcome === 'number') {
      const [bytes, channels] = [reservationFor(outcome), [...run.channels, ...newChannels]];
      const [answer, ...dropped] = await inOneWrite(this.redis, () =>
        this.budget.reserve(epoch, workspace_id, run_id, bytes, channels),
      );
      await Promise.all(dropped.map((id) => this.redis.unlink(textKey(epoch, id))));
      if (answer !== 'reserved') return [answer, 0];
      run.reservedBytes = bytes;
      outcome = await inOneWrite(this.redis, () => this.redis.appendText(...text, bytes, 1));
    }
    return outcome;
  }

  /** This is only a hint, because gateways also poll for native frames. */
  announceNative(epoch: string, run: RunAddress & { run_id: string }): void {
    this.redis.publish(topicOf(epoch, run), run.run_id).catch(() => {});
  }

  /** This never fails. If Redis misses the call, the text still expires within a day. */
  async end(epoch: string, runId: string): Promise<void> {
    await Promise.allSettled([this.redis.endText(textKey(epoch, runId)), this.budget.end(epoch, runId)]);
  }

  async read(epoch: string, runId: string): Promise<TextPiece[]> {
    return decodePieces(await this.readStored(epoch, runId));
  }

  /** Returns the text as `decodePieces` takes it. More than `maxBytes` of it come only if it is cut short. */
  readStored(epoch: string, runId: string, maxBytes = LIMITS.textBytes + 1): Promise<string> {
    return this.redis.getrange(textKey(epoch, runId), 0, maxBytes);
  }

  async remove(epoch: string, runId: string): Promise<void> {
    await this.redis.unlink(textKey(epoch, runId));
    await this.budget.release(epoch, runId);
  }

  /** Nest calls this. */
  onApplicationShutdown(): void {
    this.redis.disconnect();
  }
}

export const runTextsProvider = {
  provide: RunTexts,
  inject: [SETTINGS],
  useFactory: ({ REDIS_URL, RUNFEED_TEXT_MEMORY_MB, RUNFEED_STREAM_MEMORY_MB }: Settings) =>
    new RunTexts(REDIS_URL, (RUNFEED_TEXT_MEMORY_MB ?? Math.max(32, RUNFEED_STREAM_MEMORY_MB / 2)) * 2 ** 20),
};
