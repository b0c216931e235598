import { Injectable, type OnApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { Database, queryOne, retryAtStartup, type Queryable } from '#postgres';
import { NO_LIMITS, type Limits } from '#protocol';
import { Loop } from '#runtime';

const POLL_MS = 1000;

/** Keeps every workspace's limits in memory, so that checking them costs no query. */
@Injectable()
export class WorkspaceLimits implements OnModuleInit, OnApplicationShutdown {
  private readonly loop = new Loop('Polling for limits', () => this.refresh().then(() => POLL_MS));
  private readonly byWorkspace = new Map<string, Limits>();
  private epoch = '';
  private version = 0;

  constructor(private readonly database: Database) {}

  of(workspaceId: string): Limits {
    return this.byWorkspace.get(workspaceId) ?? NO_LIMITS;
  }

  async refresh(): Promise<void> {
    const { epoch, version, changed } = await readLimitChanges(this.database.control, this.epoch, this.version);
    if (epoch !== this.epoch) this.byWorkspace.clear();
    else if (version < this.version) return;
    for (const [workspaceId, limits] of Object.entries(changed)) this.byWorkspace.set(workspaceId, limits);
    this.epoch = epoch;
    this.version = version;
  }

  async onModuleInit(): Promise<void> {
    await retryAtStartup('Reading the limits', () => this.refresh());
    this.loop.start();
  }

  onApplicationShutdown(): Promise<void> {
    return this.loop.stop();
  }
}

/** The `Limits` of the row `l`, which may be absent. */
export const LIMITS_JSON = `json_build_object(
  'writes_per_second', l.writes_per_second, 'max_streams', l.max_streams, 'max_streams_per_key', l.max_streams_per_key,
  'event_retention_seconds', l.event_retention_seconds, 'run_retention_seconds', l.run_retention_seconds)`;

interface LimitChanges {
  epoch: string;
  version: number;
  changed: Record<string, Limits>;
}

/** The limits that were set after a version of this epoch. For another epoch, all of them. */
function readLimitChanges(db: Queryable, epoch: string, afterVersion: number): Promise<LimitChanges> {
  return queryOne(
    db,
    `select epoch, key_version as version, (
       select coalesce(json_object_agg(workspace_id, ${LIMITS_JSON}), '{}') from runfeed.limits l
       where version > case when epoch = $1 then $2::bigint else 0 end
     ) as changed
     from runfeed.deployment`,
    [epoch, afterVersion],
  );
}
