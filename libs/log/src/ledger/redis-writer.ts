import { Cluster } from 'ioredis';
import { connectRedis, failFast, inOneWrite, type RedisClient } from '#redis';
import { decodePointer, encodePointer, entryId, indexKey, lastEpochKey, logKey, type Pointer } from './redis-format.js';

/**
 * Adds values with consecutive ids to one Redis stream. An existing id is skipped, because racing relays write the same
 * entries. The expiry removes a Redis stream that nobody trims, such as one from an earlier epoch.
 */
const ADD_ENTRIES = `
  local first = tonumber(ARGV[2])
  for i = 3, #ARGV do
    local reply = redis.pcall('XADD', KEYS[1], string.format('%.0f-0', first + i - 3), 'v', ARGV[i])
    if type(reply) == 'table' and reply.err and not string.find(reply.err, 'equal or smaller') then return reply end
  end
  return redis.call('PEXPIRE', KEYS[1], ARGV[1])`;

/** The dummy entry raises the Redis stream's last id, so a relay that read the events earlier cannot re-add them. */
const CUT_STREAM = `
  local reply = redis.pcall('XADD', KEYS[1], ARGV[2] .. '-1', 'v', '')
  redis.call('XTRIM', KEYS[1], 'MINID', ARGV[2] .. '-2')
  if type(reply) == 'table' and reply.err and not string.find(reply.err, 'equal or smaller') then return reply end
  return redis.call('PEXPIRE', KEYS[1], ARGV[1])`;

interface WithScript {
  cutStream: (key: string, expiryMs: number, through: number) => Promise<unknown>;
  addEntries: (key: string, expiryMs: number, firstId: number, values: string[]) => Promise<unknown>;
}

/** The envelopes at the end of a span, up to `lastSeq`. */
export interface Publication {
  workspaceId: string;
  lastSeq: number;
  envelopes: string[];
}

export function isRedisFull(error: unknown): boolean {
  return error instanceof Error && /\bOOM\b/.test(error.message);
}

/** Writes and trims the log's Redis streams. No command uses more than one key, so it works on a Redis Cluster. */
export class RedisLogWriter {
  private readonly redis: RedisClient & WithScript;
  /** How long Redis keeps a stream that is no longer written. */
  readonly expiryMs: number;

  constructor(url: string, retentionSeconds: number) {
    const redis = connectRedis(url, 'publishing', failFast(3000));
    redis.defineCommand('addEntries', { lua: ADD_ENTRIES, numberOfKeys: 1 });
    redis.defineCommand('cutStream', { lua: CUT_STREAM, numberOfKeys: 1 });
    this.redis = redis as RedisClient & WithScript;
    // Keys expire later than the retention period ends, so that the index still exists to say what to trim.
    this.expiryMs = Math.ceil(retentionSeconds * 1000) + 60_000;
  }

  async newestPointer(epoch: string): Promise<Pointer | undefined> {
    const [entry] = await this.redis.xrevrange(indexKey(epoch), '+', '-', 'COUNT', 1);
    return entry && decodePointer(entry);
  }

  async oldestPointers(epoch: string, count: number): Promise<Pointer[]> {
    return (await this.redis.xrange(indexKey(epoch), '-', '+', 'COUNT', count)).map(decodePointer);
  }

  /** The pointer is written last, so that whoever reads it also finds its events. */
  async publish(epoch: string, publications: Publication[], pointer: Pointer): Promise<void> {
    const events = inOneWrite(this.redis, () =>
      publications.map(({ workspaceId, lastSeq, envelopes }) =>
        this.redis.addEntries(logKey(epoch, workspaceId), this.expiryMs, lastSeq - envelopes.length + 1, envelopes),
      ),
    );
    // One server runs commands in the order sent. The nodes of a cluster do not wait for each other.
    if (this.redis instanceof Cluster) await Promise.all(events);
    const index = this.redis.addEntries(indexKey(epoch), this.expiryMs, pointer.last, [encodePointer(pointer)]);
    await Promise.all([...events, index]);
  }

  /** Removes the part of a batch that a full Redis accepted. No pointer lists it, so no trim would remove it. */
  async retract(epoch: string, publications: Publication[]): Promise<void> {
    await Promise.all(
      inOneWrite(this.redis, () =>
        publications.map(({ workspaceId, lastSeq, envelopes }) =>
          this.redis.xdel(logKey(epoch, workspaceId), ...envelopes.map((_envelope, back) => entryId(lastSeq - back))),
        ),
      ),
    );
  }

  /** Removes these pointers, the oldest of the index, and their events. `XTRIM` is allowed on a full Redis. */
  async trim(epoch: string, pointers: Pointer[]): Promise<void> {
    const newest = pointers.at(-1);
    if (!newest) return;
    const lastSeqs = new Map(pointers.flatMap(({ spans }) => spans.map((span) => [span.workspaceId, span.lastSeq])));
    await Promise.all(
      inOneWrite(this.redis, () =>
        Array.from(lastSeqs, ([id, seq]) => this.redis.xtrim(logKey(epoch, id), 'MINID', entryId(seq + 1))),
      ),
    );
    await this.redis.xtrim(indexKey(epoch), 'MINID', entryId(newest.last + 1));
  }

  /** Permanently removes a workspace's events up to a seq. */
  async cut(epoch: string, workspaceId: string, through: number): Promise<void> {
    await this.redis.cutStream(logKey(epoch, workspaceId), this.expiryMs, through);
  }

  readLastEpoch(epoch: string): Promise<string | null> {
    return this.redis.get(lastEpochKey(epoch));
  }

  async noteEpoch(epoch: string): Promise<void> {
    await this.redis.set(lastEpochKey(epoch), epoch, 'PX', this.expiryMs);
  }

  onReconnect(listener: () => void): void {
    this.redis.on('ready', listener);
  }

  close(): void {
    this.redis.disconnect();
  }
}
