import { Inject, Injectable } from '@nestjs/common';
import { RedisLogWriter } from '#log';
import { gauge, SETTINGS, type Settings } from '#runtime';

const heldBytes = gauge('redis_stream_bytes', 'Bytes of envelopes between the oldest and the newest pointer in Redis.');

const POINTERS_PER_STEP = 200;

/**
 * Trims the Redis streams to their maximum age and memory budget. The Redis index records the age and size of the
 * events, so trimming needs neither PostgreSQL nor a job queue, and it also reaches idle workspaces.
 */
@Injectable()
export class Trimmer {
  private redisIsFull = false;
  private epoch?: string;

  constructor(
    private readonly redis: RedisLogWriter,
    @Inject(SETTINGS) private readonly settings: Settings,
  ) {}

  /** Makes the next trim free half of what is held. Call it when Redis fills up before the budget is reached. */
  makeRoom(): void {
    this.redisIsFull = true;
  }

  async trim(epoch: string): Promise<void> {
    if (epoch !== this.epoch) await this.dropEarlierEpoch(epoch);
    await this.trimToLimits(epoch);
    // A full Redis refuses this, and the next pass repeats it.
    await this.redis.noteEpoch(epoch).catch(() => {});
  }

  /** The streams from before a recovery hold lost events, and no erasure would reach them. */
  private async dropEarlierEpoch(epoch: string): Promise<void> {
    const earlier = await this.redis.readLastEpoch(epoch);
    while (earlier !== null && earlier !== epoch) {
      const pointers = await this.redis.oldestPointers(earlier, POINTERS_PER_STEP);
      if (pointers.length === 0) break;
      await this.redis.trim(earlier, pointers);
    }
    this.epoch = epoch;
  }

  private async trimToLimits(epoch: string): Promise<void> {
    const [newest, [oldest]] = await Promise.all([
      this.redis.newestPointer(epoch),
      this.redis.oldestPointers(epoch, 1),
    ]);
    const held = newest && oldest ? newest.totalBytes - oldest.totalBytes : 0;
    heldBytes.set(held);
    if (!newest || !oldest) return;

    // The newest pointer fits any budget of 0 or more. If it is the only one in a full Redis, -1 removes it too.
    const room = held > 0 ? held / 2 : -1;
    const budget = Math.min(this.settings.RUNFEED_STREAM_MEMORY_MB * 1024 * 1024, this.redisIsFull ? room : Infinity);
    this.redisIsFull = false;
    const { RUNFEED_STREAM_RETENTION_SECONDS: inRedis, RUNFEED_EVENT_RETENTION_SECONDS: inPostgres } = this.settings;
    const cutoff = Date.now() - Math.min(inRedis, inPostgres) * 1000;
    for (let pointers = [oldest]; pointers.length > 0;) {
      const firstKept = pointers.findIndex((p) => p.stampedAt >= cutoff && newest.totalBytes - p.totalBytes <= budget);
      await this.redis.trim(epoch, firstKept === -1 ? pointers : pointers.slice(0, firstKept));
      pointers = firstKept === -1 ? await this.redis.oldestPointers(epoch, POINTERS_PER_STEP) : [];
    }
  }
}
