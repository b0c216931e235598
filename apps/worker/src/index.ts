import { Global, Module } from '@nestjs/common';
import { AccessWorkerModule, secretsCheck } from '#access';
import { AlertsWorkerModule } from '#alerts';
import { SubscriptionsWorkerModule } from '#subscriptions';
import { ExportsWorkerModule } from '#exports';
import { HistoryWorkerModule } from '#history';
import { JobsWorkerModule } from '#jobs';
import { LogWorkerModule } from '#log';
import { LongRunsWorkerModule } from '#long-runs';
import { McpWorkerModule } from '#mcp';
import { PostgresModule, TABLES, type Table } from '#postgres';
import { RedisCheckModule } from '#redis';
import type { ServiceRole } from '#runtime';
import { QueriesWorkerModule } from '#saved-queries';
import { SsoWorkerModule } from '#sso';
import { StagingWorkerModule } from '#staging';
import { TenancyWorkerModule } from '#tenancy';

/** A feature comes before those that it builds on, because tables are purged and erased in this order. */
const FEATURES = [
  SsoWorkerModule,
  AlertsWorkerModule,
  ExportsWorkerModule,
  QueriesWorkerModule,
  McpWorkerModule,
  SubscriptionsWorkerModule,
  StagingWorkerModule,
  HistoryWorkerModule,
  LongRunsWorkerModule,
  TenancyWorkerModule,
  JobsWorkerModule,
  AccessWorkerModule,
  LogWorkerModule,
];

export const tables: Table[] = FEATURES.flatMap((feature) => feature.tables);

@Global()
@Module({
  imports: [PostgresModule, RedisCheckModule, ...FEATURES],
  providers: [{ provide: TABLES, useValue: tables }, secretsCheck(tables)],
  exports: [TABLES],
})
class WorkerModule {}

export const worker: ServiceRole = { name: 'worker', module: WorkerModule };
