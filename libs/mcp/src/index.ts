import { Module } from '@nestjs/common';
import { LogTailModule } from '#log';
import { LongRunsCoreModule } from '#long-runs';
import type { Table } from '#postgres';
import { BoundedReads } from './bounded-reads.js';
import { ControlTools } from './control-tools.js';
import { LogTools } from './log-tools.js';
import { McpController } from './mcp.controller.js';
import { ResourceWatch } from './resource-watch.js';
import { Resources } from './resources.js';
import { Sessions } from './sessions.js';
import { expireMcpSubscriptions } from './subscriptions.js';
import { Toolbox } from './tool.js';

export { inputSchemaOf } from './input-schema.js';
export { checkAsQuery, LOG_TOOL_NAMES, withFilterInputs } from './tool-inputs.js';
export { RESULT_BYTES } from './result-size.js';
export { Toolbox, type Arguments, type McpCaller, type Tool, type ToolSource } from './tool.js';

@Module({
  imports: [LogTailModule, LongRunsCoreModule],
  controllers: [McpController],
  providers: [Toolbox, BoundedReads, LogTools, ControlTools, Resources, ResourceWatch, Sessions],
  exports: [Toolbox],
})
export class McpCoreModule {}

@Module({})
export class McpWorkerModule {
  static readonly tables: Table[] = [
    { name: 'mcp_subscriptions', expire: expireMcpSubscriptions, expiredAs: 'mcp_subscriptions' },
  ];
}
