import { Cluster } from 'ioredis';
import { connectRedis, failFast, inOneWrite, warnOfWrongTopology, type RedisClient } from '#redis';
import type { LedgerPart } from './ledger.js';
import { decodePointer, encodePointer, entryId, indexKey, lastEpochKey, logKey, type Pointer } from './redis-format.js';

/**
 * Adds values with consecutive ids to Redis streams. After the expiry, each stream has its first id, its number of values,
 * and those values. An existing id is skipped, because racing relays write the same entries. The expiry removes a Redis
 * stream that nobody trims, such as one from an earlier epoch.
 */
const ADD_ENTRIES = `
  local at = 2
  for _, key in ipairs(KEYS) do
    local first, count = ARGV[at], tonumber(ARGV[at + 1])
    for i = 0, count - 1 do
      local id = (i == 0 and first or string.format('%.0f', first + i)) .. '-0'
      local reply = redis.pcall('XADD', key, id, 'v', ARGV[at + 2 + i])
      if type(reply) == 'table' and reply.err and not string.find(reply.err, 'equal or smaller') then return reply end
    end
    redis.call('PEXPIRE', key, ARGV[1])
    at = at + 2 + count
  end`;

/** The dummy entry raises the Redis stream's last id, so a relay that read the events earlier cannot re-add them. */
const CUT_STREAM = `
  local reply = redis.pcall('XADD', KEYS[1], ARGV[2] .. '-1', 'v', '')
  redis.call('XTRIM', KEYS[1], 'MINID', ARGV[2] .. '-2')
  if type(reply) == 'table' and reply.err and not string.find(reply.err, 'equal or smaller') then return reply end
  return redis.call('PEXPIRE', KEYS[1], ARGV[1])`;

interface WithScript {
  cutStream: (key: string, expiryMs: number, through: number) => Promise<unknown>;
  addEntries: (keyCount: number, keysAndArguments: string[]) => Promise<unknown>;
}

/** Values for one Redis stream, whose ids end at `lastId`. */
interface Entries {
  key: string;
  lastId: number;
  values: string[];
}

/** Joins the spans of a workspace that follow each other. */
function entriesOf(epoch: string, { pointer, envelopes }: LedgerPart): Entries[] {
  const all: Entries[] = [];
  const latest = new Map<string, Entries>();
  pointer.spans.forEach(({ workspaceId, lastSeq }, index) => {
    const [open, values = []] = [latest.get(workspaceId), envelopes[index]];
    if (open?.lastId === lastSeq - values.length) {
      open.values.push(...values);
      open.lastId = lastSeq;
    } else if (values.length > 0) {
      const entries = { key: logKey(epoch, workspaceId), lastId: lastSeq, values: [...values] };
      all.push(entries);
      latest.set(workspaceId, entries);
    }
  });
  return all;
}

export function isRedisFull(error: unknown): boolean {
  return error instanceof Error && /\bOOM\b/.test(error.message);
}

/** Writes and trims the log's Redis streams. On a Redis Cluster, no command uses more than one key. */
export class RedisLogWriter {
  private readonly redis: RedisClient & WithScript;
  /** How long Redis keeps a stream that is no longer written. */
  readonly expiryMs: number;

  constructor(url: string, retentionSeconds: number) {
    const redis = connectRedis(url, 'publishing', failFast(3000));
    redis.defineCommand('addEntries', { lua: ADD_ENTRIES });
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
  async publish(epoch: string, part: LedgerPart): Promise<void> {
    const events = entriesOf(epoch, part);
    const index = { key: indexKey(epoch), lastId: part.pointer.last, values: [encodePointer(part.pointer)] };
    try {
      if (!(this.redis instanceof Cluster)) return await this.add([...events, index]);
      await Promise.all(events.map((entries) => this.add([entries])));
      await this.add([index]);
    } catch (error) {
      warnOfWrongTopology(error);
      if (isRedisFull(error)) await this.retract(events);
      throw error;
    }
  }

  private async add(streams: Entries[]): Promise<void> {
    const words = streams.map(({ key }) => key);
    words.push(String(this.expiryMs));
    for (const { lastId, values } of streams)
      words.push(String(lastId - values.length + 1), String(values.length), ...values);
    await this.redis.addEntries(streams.length, words);
  }

  /** Removes the part of a batch that a full Redis accepted. No pointer lists it, so no trim would remove it. */
  private async retract(streams: Entries[]): Promise<void> {
    await Promise.all(
      inOneWrite(this.redis, () =>
        streams.map(({ key, lastId, values }) =>
          this.redis.xdel(key, ...values.map((_value, back) => entryId(lastId - back))),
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
