import { Global, Module } from '@nestjs/common';
import { Retention } from '#log';
import type { Table } from '#postgres';
import { History } from './history.js';
import { Follower } from './postgres/follower.js';
import { PostgresHistory } from './postgres/postgres-history.js';
import { RunPages } from './run-pages.js';

export * from './buckets.js';
export * from './history.js';
export { rebuildHistory } from './postgres/follower.js';
export { outlineOfRun, runPageJson, RunPages } from './run-pages.js';

@Global()
@Module({ providers: [{ provide: History, useClass: PostgresHistory }, RunPages], exports: [History, RunPages] })
export class HistoryModule {}

@Module({ imports: [HistoryModule], providers: [Follower] })
export class HistoryWorkerModule {
  static readonly tables: Table[] = [
    // Without its watermark a workspace's rollups are ignored, so counts stay right while the rest is purged.
    { name: 'watermarks' },
    // A trigger takes erased and expired runs out of the rollups and the terms.
    { name: 'rollups' },
    { name: 'run_terms', notPurged: 'A trigger deletes them with their run.' },
  ];

  constructor(history: History, retention: Retention) {
    retention.addExpiry('runs', (limit) => history.expire(limit));
  }
}
