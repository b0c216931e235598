import { Global, Module } from '@nestjs/common';
import { Database, type Table } from '#postgres';
import { reportLogHealth } from './metrics.js';
import { EventPages } from './read/event-pages.js';
import { eraseEvents } from './retention/erase.js';
import { Retention } from './retention/retention.js';
import { StreamCutter } from './retention/stream-cutter.js';
import { expireUptime, Heartbeat } from './uptime/heartbeat.js';
import { HeadLocks } from './write/audited.js';
import { eraseClaims, expireClaims } from './write/claims.js';
import { Committer } from './write/committer.js';
import { WorkspaceLimits } from './write/limits.js';
import { WriteRate } from './write/write-rate.js';

export * from './follow/channel.js';
export { FeedEvent, FIRST_READ_COUNT, nextReadCount, type Slice } from './follow/feed-event.js';
export { LogReader, logReads, selectFromPostgres, type LogRange } from './follow/log-reader.js';
export { RunVerdicts, type RunJudge, type Verdict } from './follow/run-verdicts.js';
export { LogTail, LogTailModule, type OpeningSnapshot } from './follow/tail.js';
export { TailLoop, type NextPass } from './follow/tail-loop.js';
export * from './ledger/ledger.js';
export type { Pointer } from './ledger/redis-format.js';
export { RedisLogReader } from './ledger/redis-reader.js';
export { isRedisFull, RedisLogWriter } from './ledger/redis-writer.js';
export { firstCommitSql, hasEventSql, OLDEST_UNSTAMPED_AT, runRetentionSql, spansBetweenSql } from './read/log-sql.js';
export { includeInOutboxAge, reportLogHealth } from './metrics.js';
export { EventPages, pageJson } from './read/event-pages.js';
export { KEY_VERSION, logStateSql, type LogState } from './read/log-state.js';
export { readBounds, readBoundsOf, readLog, type LogEntry, type RangeContents } from './read/read-log.js';
export {
  boundsSql,
  envelopeWithin,
  facetSql,
  inScope,
  Parameters,
  revokedSql,
  selectShown,
  sqlTypeOf,
  viewSql,
  workspacesIn,
} from './read/view-sql.js';
export { databaseOf, forceRecovery, readEpoch } from './recovery/recovery.js';
export { eraseRuns, eraseRunsUpTo } from './retention/erase.js';
export { erasureValues, isErasedCopySql, isKept, isKeptCopySql, isSharedSql } from './retention/erasure-sql.js';
export { namesSubjectSql, takeSubjectOff } from './retention/erasure-sql.js';
export { expireRuns } from './retention/expire.js';
export { Retention, type EventKeeper } from './retention/retention.js';
export { redisIsAway } from './retention/stream-cutter.js';
export * from './runs/run-sql.js';
export { readRunningRuns } from './runs/running-runs.js';
export { MAX_SILENCE_MS } from './uptime/heartbeat.js';
export { uptimeFromSql, wasUpSql } from './uptime/uptime-sql.js';
export { LimitsEntity, setLimits } from './workspaces/limits.js';
export { countDroppedWrites, LOG_USAGE } from './workspaces/usage.js';
export { CLOSE_WORKSPACE, createWorkspace, deletedWorkspacesSql, WorkspaceEntity } from './workspaces/workspaces.js';
export { append, claimsArgument, draftArguments, type WriteRequest } from './write/append.js';
export { audited, HeadLocks, type Change } from './write/audited.js';
export { copyIntoClaims, keepClaims, type StoredRun } from './write/claims.js';
export { Committer, type WriteContext } from './write/committer.js';
export { eventDrafter, runDrafter, type RunSource } from './write/drafters.js';
export { Edit, type Audit, type Target } from './write/edit.js';
export { Group } from './write/group-commit.js';
export { LIMITS_JSON, WorkspaceLimits } from './write/limits.js';
export { claimsOf, fingerprintOf, idempotencyConflict, isTooLarge, planWrite } from './write/plan-write.js';
export { forEachUnlessLocked } from './write/skip-locked.js';
export { WriteRate } from './write/write-rate.js';

/** What every role that serves tenants needs. */
@Global()
@Module({ providers: [WorkspaceLimits], exports: [WorkspaceLimits] })
export class LimitsModule {}

const core = [WriteRate, HeadLocks, Committer, EventPages];

@Global()
@Module({ imports: [LimitsModule], providers: [...core, Heartbeat], exports: core })
export class LogCoreModule {}

@Global()
@Module({ providers: [Retention, StreamCutter], exports: [Retention] })
export class LogWorkerModule {
  static readonly tables: Table[] = [
    // Oldest first, as readers of the ledger expect of retention.
    { name: 'events', purgeOrder: 'seq', erase: eraseEvents },
    { name: 'idempotency_claims', erase: eraseClaims, expire: expireClaims, expiredAs: 'claims' },
    // History erases and expires them, after every table that finds a subject's data by its runs.
    { name: 'runs' },
    { name: 'continuity', notPurged: 'It holds nothing of any tenant.' },
    { name: 'uptime_spans', notPurged: 'It holds nothing of any tenant.', expire: expireUptime },
    { name: 'limits' },
    { name: 'event_viewers', notPurged: 'A trigger deletes them with their event.' },
    { name: 'run_viewers', notPurged: 'A trigger deletes them with their run.' },
    { name: 'outbox', notPurged: 'It holds only ranges of seqs, which the relay moves to the ledger.' },
    { name: 'ledger', notPurged: 'It holds only ranges of seqs, and its positions must have no gap.' },
    { name: 'heads', notPurged: 'Deleting its head is what closes a workspace.' },
  ];

  constructor(database: Database) {
    reportLogHealth(database.control);
  }
}
