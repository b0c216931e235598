import { Module } from '@nestjs/common';
import { McpCoreModule } from '#mcp';
import type { Table } from '#postgres';
import { Catalog } from './catalog.js';
import { ConnectionsController } from './connections.controller.js';
import { Drafts } from './drafts.js';
import { ColumnGuard } from './policy/column-guard.js';
import { QueriesController } from './queries.controller.js';
import { QueryCalls } from './query-calls.js';
import { QueryTools } from './query-tools.js';
import { ResultsController } from './results.controller.js';
import { QueryRunner } from './runner.js';
import { SourceChecks } from './sources/source-checks.js';
import { SourcePools } from './sources/source-pools.js';
import { VersionsController } from './versions.controller.js';

export { Catalog, versionIn, type Permit } from './catalog.js';
export { Drafts, versionAfter } from './drafts.js';
export { connectionDeleted } from './failures.js';
export { csvCell } from './formats/formats.js';
export { bindArguments } from './params.js';
export { refuseClosed } from './policy/versions.js';
export { ResultReply } from './result-reply.js';
export { QueryRunner, runRecord } from './runner.js';
export type { Result } from './stream-rows.js';

/** What it takes to run a saved query, in the core or the worker. */
@Module({
  providers: [Catalog, SourcePools, SourceChecks, Drafts, ColumnGuard, QueryRunner],
  exports: [Catalog, SourceChecks, Drafts, QueryRunner],
})
export class QueriesModule {}

@Module({
  imports: [QueriesModule, McpCoreModule],
  controllers: [ConnectionsController, QueriesController, VersionsController, ResultsController],
  providers: [QueryCalls, QueryTools],
})
export class QueriesCoreModule {}

@Module({})
export class QueriesWorkerModule {
  static readonly tables: Table[] = [
    { name: 'query_versions' },
    { name: 'saved_queries' },
    { name: 'connections', encrypted: ['url'] },
  ];
}
