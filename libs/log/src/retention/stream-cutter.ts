import { Inject, Injectable, type OnApplicationShutdown } from '@nestjs/common';
import { Database } from '#postgres';
import { Problem } from '#protocol';
import { SETTINGS, Sweeps, type Loop, type Settings } from '#runtime';
import { RedisLogWriter } from '../ledger/redis-writer.js';
import { readEpoch } from '../recovery/recovery.js';

const REPEAT_MS = 60_000;

export function redisIsAway(): never {
  throw new Problem('unavailable', 'Redis is out of reach or full.');
}

/** The assignments by which a workspace's row says that Redis must not hold its events up to a seq. */
export const cutSql = (through: string): string => `cut_seq = greatest(cut_seq, ${through}), cut_at = now()`;

/**
 * Removes Redis's copy of events that PostgreSQL has deleted or erased, so that readers fall back to PostgreSQL. Redis
 * may be away, or come back from an older snapshot or replica. So each cut is stored, and is repeated after a reconnect
 * and once a minute, for as long as Redis could still hold its events.
 */
@Injectable()
export class StreamCutter implements OnApplicationShutdown {
  private readonly redis: RedisLogWriter;
  private readonly loop: Loop;
  /** The seq of each cut that has been made since `repeatedAt`. */
  private readonly made = new Map<string, number>();
  private repeatedAt = -Infinity;

  constructor(
    private readonly database: Database,
    @Inject(SETTINGS) settings: Settings,
    sweeps: Sweeps,
  ) {
    this.redis = new RedisLogWriter(settings.REDIS_URL, settings.RUNFEED_STREAM_RETENTION_SECONDS);
    this.loop = sweeps.add('Removing deleted events from Redis', () => this.makeStoredCuts());
    this.redis.onReconnect(() => {
      this.repeatedAt = -Infinity;
      this.loop.wake();
    });
  }

  /** It fails unless Redis has made the cut. */
  async cut(workspaceId: string, through: number): Promise<void> {
    const { main } = this.database;
    await main.query(`update runfeed.workspaces set ${cutSql('$2')} where id = $1`, [workspaceId, through]);
    await this.redis.cut(await readEpoch(main), workspaceId, through).catch(redisIsAway);
  }

  /** Call it after storing a cut with `cutSql`. */
  wake(): void {
    this.loop.wake();
  }

  onApplicationShutdown(): void {
    this.redis.close();
  }

  private async makeStoredCuts(): Promise<number> {
    if (performance.now() - this.repeatedAt >= REPEAT_MS) {
      this.made.clear();
      this.repeatedAt = performance.now();
    }
    const cuts = await this.database.main.query<{ epoch: string; id: string; seq: number }>(
      `select (select runfeed.current_epoch()) as epoch, id, cut_seq as seq from runfeed.workspaces
       where cut_at > now() - $1::float8 * interval '1 ms'`,
      [this.redis.expiryMs],
    );
    for (const { epoch, id, seq } of cuts) {
      if (this.made.get(id) === seq) continue;
      await this.redis.cut(epoch, id, seq).catch(redisIsAway);
      this.made.set(id, seq);
    }
    return this.repeatedAt + REPEAT_MS - performance.now();
  }
}
