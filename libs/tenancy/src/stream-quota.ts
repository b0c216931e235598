import { randomUUID } from 'node:crypto';
import { Injectable, type OnApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { WorkspaceLimits } from '#log';
import { Database, deleteSome, queryOne, type Queryable } from '#postgres';
import type { Principal } from '#protocol';
import { Loop } from '#runtime';
import { OF_LIVE_GATEWAY, Presence } from './presence.js';

const REPORT_MS = 2000;

interface Tally {
  streams: number;
  byKey: Map<string, number>;
}

interface Applicant {
  principal: Principal;
  resolve: (admitted: boolean) => void;
  reject: (error: unknown) => void;
}

/**
 * Counts each workspace's SSE streams across all gateways, through PostgreSQL, and enforces its limits. A gateway
 * reports the streams that want to open before it reads the others' counts. So of two that race, at least one sees the
 * other: both may refuse, but they cannot both take the last slot. Operators' streams are not counted.
 */
@Injectable()
export class StreamQuota implements OnModuleInit, OnApplicationShutdown {
  private readonly id = randomUUID();
  private readonly loop = new Loop('Counting streams', () => this.report());
  private readonly tallies = new Map<string, Tally>();
  private readonly presence = new Presence();
  private changed = new Set<string>();
  private applicants: Applicant[] = [];
  private reportedByKey = new Set<string>();

  constructor(
    private readonly database: Database,
    private readonly limits: WorkspaceLimits,
  ) {}

  onModuleInit(): void {
    this.loop.start();
  }

  onApplicationShutdown(): Promise<void> {
    return this.loop.stop();
  }

  /** The caller must call `leave` when an admitted stream ends. */
  async admit(principal: Principal): Promise<boolean> {
    if (!this.isLimited(principal.workspaceId)) {
      this.count(principal, 1);
      this.presence.count(principal, 1);
      return true;
    }
    this.loop.wake();
    return new Promise((resolve, reject) => this.applicants.push({ principal, resolve, reject }));
  }

  leave(principal: Principal): void {
    this.count(principal, -1);
    this.presence.count(principal, -1);
    if (this.isLimited(principal.workspaceId)) this.loop.wake();
  }

  private isLimited(workspaceId: string): boolean {
    const { max_streams, max_streams_per_key } = this.limits.of(workspaceId);
    return max_streams !== null || max_streams_per_key !== null;
  }

  private count({ role, workspaceId, name }: Principal, change: number): void {
    if (role === 'operator') return;
    const tally = this.tallies.get(workspaceId) ?? { streams: 0, byKey: new Map<string, number>() };
    const ofKey = (tally.byKey.get(name) ?? 0) + change;
    if (ofKey > 0) tally.byKey.set(name, ofKey);
    else tally.byKey.delete(name);
    if ((tally.streams += change) > 0) this.tallies.set(workspaceId, tally);
    else this.tallies.delete(workspaceId);
    this.changed.add(workspaceId);
  }

  private async report(): Promise<number> {
    const applicants = this.applicants.splice(0);
    for (const { principal } of applicants) this.count(principal, 1);
    const counts = this.takeChanges();
    // Applicants are counted here only for the report. Those that are admitted are counted, and reported, again.
    for (const { principal } of applicants) this.count(principal, -1);
    try {
      const isNew = await reportStreams(this.database.main, this.id, counts);
      if (isNew) for (const id of this.tallies.keys()) this.changed.add(id);
      await this.presence.report(this.database.main, this.id, isNew);
      if (applicants.length === 0) return REPORT_MS;
      const workspaceIds = applicants.map(({ principal }) => principal.workspaceId);
      const others = await readOtherStreams(this.database.main, this.id, workspaceIds);
      for (const { principal, resolve } of applicants) resolve(this.tryToAdmit(principal, others));
      return 0;
    } catch (error) {
      for (const { workspace_id } of counts) this.changed.add(workspace_id);
      for (const { reject } of applicants) reject(error);
      throw error;
    }
  }

  /** Counts by key are reported only for a workspace that limits them, so a new limit causes a report too. */
  private takeChanges(): StreamCount[] {
    const byKey = new Set([...this.tallies.keys()].filter((id) => this.limits.of(id).max_streams_per_key !== null));
    for (const id of byKey) if (!this.reportedByKey.has(id)) this.changed.add(id);
    this.reportedByKey = byKey;
    const ids = [...this.changed];
    this.changed = new Set();
    return ids.map((id) => {
      const tally = this.tallies.get(id);
      const by_key = tally && byKey.has(id) ? Object.fromEntries(tally.byKey) : {};
      return { workspace_id: id, streams: tally?.streams ?? 0, by_key };
    });
  }

  private tryToAdmit(principal: Principal, others: StreamCount[]): boolean {
    const { workspaceId, name } = principal;
    const own = this.tallies.get(workspaceId);
    let [streams, ofKey] = [own?.streams ?? 0, own?.byKey.get(name) ?? 0];
    for (const other of others.filter((count) => count.workspace_id === workspaceId)) {
      streams += other.streams;
      if (Object.hasOwn(other.by_key, name)) ofKey += other.by_key[name] ?? 0;
    }
    const { max_streams, max_streams_per_key } = this.limits.of(workspaceId);
    const admitted = streams < (max_streams ?? Infinity) && ofKey < (max_streams_per_key ?? Infinity);
    if (!admitted) return false;
    this.count(principal, 1);
    this.presence.count(principal, 1);
    return true;
  }
}

interface StreamCount {
  workspace_id: string;
  streams: number;
  by_key: Record<string, number>;
}

/** The counts `s` of gateways that are still reporting. */
export const LIVE_STREAM_COUNTS = `runfeed.gateway_streams s ${OF_LIVE_GATEWAY}`;

/** Says whether the gateway was unknown, and so has to report all its counts. */
async function reportStreams(db: Queryable, gatewayId: string, counts: StreamCount[]): Promise<boolean> {
  const { unknown } = await queryOne<{ unknown: boolean }>(
    db,
    `with seen as (
       insert into runfeed.gateways values ($1, now()) on conflict (id) do update set reported_at = now()
     ), counts as (
       select * from jsonb_to_recordset($2) c (workspace_id text, streams int, by_key jsonb)
     ), emptied as (
       delete from runfeed.gateway_streams
       where gateway_id = $1 and workspace_id = any (array(select workspace_id from counts where streams = 0))
     ), counted as (
       insert into runfeed.gateway_streams select workspace_id, $1, streams, by_key from counts where streams > 0
       on conflict (workspace_id, gateway_id) do update set streams = excluded.streams, by_key = excluded.by_key
     )
     select not exists (select from runfeed.gateways where id = $1) as unknown`,
    [gatewayId, JSON.stringify(counts)],
  );
  return unknown;
}

/** One row for each other gateway that holds streams of one of these workspaces. */
function readOtherStreams(db: Queryable, gatewayId: string, workspaceIds: string[]): Promise<StreamCount[]> {
  const sql = `select workspace_id, streams, by_key from ${LIVE_STREAM_COUNTS} where workspace_id = any ($2) and g.id <> $1`;
  return db.query(sql, [gatewayId, workspaceIds]);
}

export function expireGateways(db: Queryable, limit: number): Promise<number> {
  return deleteSome(db, 'gateways', `reported_at < now() - interval '1 hour' limit $1`, [limit]);
}
