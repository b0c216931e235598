import { LIMITS } from '#protocol';
import { SETTINGS, type Settings } from '#runtime';
import { connectRedis, failFast, type RedisClient } from './connect.js';
import { textKey, topicOf, type RunAddress } from './keys.js';

/** A delta as it was posted. Readers put pieces in order and drop repeats, so a write need only append. */
export type TextPiece = [channel: string, offset: number, text: string];

const RUNNING_SECONDS = 86_400;

/** Long enough for every stream to have read the end, and for a reload before the seal. */
const ENDED_SECONDS = 600;

/** Pieces are JSON, each with a comma in front. A full stop after them means that the run has ended. */
const APPEND_TEXT = `
  local size = redis.call('STRLEN', KEYS[1])
  if size > 0 and redis.call('GETRANGE', KEYS[1], -1, -1) == '.' then return 'ended' end
  if size + #ARGV[3] > ${LIMITS.textBytes} then return 'full' end
  redis.call('APPEND', KEYS[1], ARGV[3])
  if size == 0 then redis.call('EXPIRE', KEYS[1], ${RUNNING_SECONDS}) end
  redis.call('PUBLISH', ARGV[1], ARGV[2] .. ARGV[3])
  return 'appended'`;

const END_TEXT = `
  if redis.call('EXPIRE', KEYS[1], ${ENDED_SECONDS}) == 1 then redis.call('APPEND', KEYS[1], '.') end`;

export type AppendOutcome = 'appended' | 'ended' | 'full';

interface WithScripts {
  appendText: (key: string, topic: string, runId: string, pieces: string) => Promise<AppendOutcome>;
  endText: (key: string) => Promise<unknown>;
}

export function decodePieces(stored: string): TextPiece[] {
  return JSON.parse(`[${stored.slice(1, stored.lastIndexOf(']') + 1)}]`) as TextPiece[];
}

/** The text of runs, and the signals that it or their native frames have grown. A command fails while Redis is away. */
export class RunTexts {
  private readonly redis: RedisClient & WithScripts;

  constructor(url: string) {
    const redis = connectRedis(url, "runs' text", failFast(1500));
    redis.defineCommand('appendText', { lua: APPEND_TEXT, numberOfKeys: 1 });
    redis.defineCommand('endText', { lua: END_TEXT, numberOfKeys: 1 });
    this.redis = redis as RedisClient & WithScripts;
  }

  /** Stores and publishes in one step, so whoever subscribes and then reads misses nothing. */
  append(epoch: string, run: RunAddress & { run_id: string }, pieces: TextPiece[]): Promise<AppendOutcome> {
    const encoded = `,${JSON.stringify(pieces).slice(1, -1)}`;
    return this.redis.appendText(textKey(epoch, run.run_id), topicOf(epoch, run), run.run_id, encoded);
  }

  /** Only a hint: gateways also poll for frames. */
  announceFrames(epoch: string, run: RunAddress & { run_id: string }): void {
    this.redis.publish(topicOf(epoch, run), run.run_id).catch(() => {});
  }

  /** Never fails: a text that is not told of its end expires in a day. */
  async end(epoch: string, runId: string): Promise<void> {
    await this.redis.endText(textKey(epoch, runId)).catch(() => {});
  }

  async read(epoch: string, runId: string): Promise<TextPiece[]> {
    return decodePieces((await this.redis.get(textKey(epoch, runId))) ?? '');
  }

  async remove(epoch: string, runId: string): Promise<void> {
    await this.redis.unlink(textKey(epoch, runId));
  }

  /** Nest calls this. */
  onApplicationShutdown(): void {
    this.redis.disconnect();
  }
}

export const runTextsProvider = {
  provide: RunTexts,
  inject: [SETTINGS],
  useFactory: (settings: Settings) => new RunTexts(settings.REDIS_URL),
};
