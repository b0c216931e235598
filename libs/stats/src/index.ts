import { Module } from '@nestjs/common';
import { McpCoreModule } from '#mcp';
import { Statistics } from './statistics.js';
import { StatsTool } from './stats-tool.js';
import { StatsController } from './stats.controller.js';

@Module({ imports: [McpCoreModule], controllers: [StatsController], providers: [Statistics, StatsTool] })
export class StatsCoreModule {}
