import { Module } from '@nestjs/common';
import { AccessModule } from '#access';
import { SETTINGS, type ServiceRole, type Settings } from '#runtime';
import { StoreModule } from '#store';
import { runTextsProvider, StreamReader } from '#streams';
import { Hub } from './fanout/hub.js';
import { StreamCensus } from './fanout/stream-census.js';
import { Drainer } from './streams/drainer.js';
import { KeyEnforcer } from './streams/key-enforcer.js';
import { LogStreams } from './streams/log-streams.js';
import { StreamOpener } from './streams/stream-opener.js';
import { StreamsController } from './streams/streams.controller.js';
import { Sweeper } from './streams/sweeper.js';
import { RunReads } from './threads/run-reads.js';
import { ThreadStreams } from './threads/thread-streams.js';

const streamReader = {
  provide: StreamReader,
  inject: [SETTINGS],
  useFactory: (settings: Settings) => new StreamReader(settings.REDIS_URL),
};

@Module({
  imports: [StoreModule, AccessModule],
  controllers: [StreamsController],
  providers: [
    streamReader,
    StreamCensus,
    Hub,
    KeyEnforcer,
    Sweeper,
    Drainer,
    StreamOpener,
    LogStreams,
    runTextsProvider,
    RunReads,
    ThreadStreams,
  ],
})
class GatewayModule {}

export const gateway: ServiceRole = { name: 'gateway', module: GatewayModule };
