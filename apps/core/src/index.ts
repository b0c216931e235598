import { Module } from '@nestjs/common';
import { AccessCoreModule, secretsCheck } from '#access';
import { AlertsCoreModule } from '#alerts';
import { SubscriptionsCoreModule, SubscriptionsWorkerModule } from '#subscriptions';
import { ExportsCoreModule } from '#exports';
import { HistoryModule } from '#history';
import { JobsCoreModule } from '#jobs';
import { LogCoreModule } from '#log';
import { LongRunsCoreModule } from '#long-runs';
import { McpCoreModule } from '#mcp';
import { OtelCoreModule } from '#otel';
import { PostgresModule } from '#postgres';
import type { ServiceRole } from '#runtime';
import { QueriesCoreModule, QueriesWorkerModule } from '#saved-queries';
import { SsoCoreModule } from '#sso';
import { StagingCoreModule } from '#staging';
import { StatsCoreModule } from '#stats';
import { SubjectsCoreModule } from '#subjects';
import { TenancyCoreModule } from '#tenancy';
import { ConsoleController } from './console.controller.js';
import { DeploymentController } from './deployment.controller.js';
import { EventsController } from './events.controller.js';
import { serveOpenApi } from './openapi.js';
import { RunsController } from './runs.controller.js';
import { WarmUp } from './warm-up.js';

/** The tables of the features that encrypt. */
export const tablesWithSecrets = [...QueriesWorkerModule.tables, ...SubscriptionsWorkerModule.tables];

@Module({
  imports: [
    PostgresModule,
    LogCoreModule,
    HistoryModule,
    AccessCoreModule,
    SsoCoreModule,
    JobsCoreModule,
    TenancyCoreModule,
    LongRunsCoreModule,
    StagingCoreModule,
    SubscriptionsCoreModule,
    McpCoreModule,
    StatsCoreModule,
    AlertsCoreModule,
    QueriesCoreModule,
    ExportsCoreModule,
    SubjectsCoreModule,
    OtelCoreModule,
  ],
  controllers: [RunsController, EventsController, DeploymentController, ConsoleController],
  providers: [secretsCheck(tablesWithSecrets), WarmUp],
})
class CoreModule {}

export const core: ServiceRole = { name: 'core', module: CoreModule, configure: serveOpenApi };
