import { Module } from '@nestjs/common';
import { AccessModule } from '#access';
import { SETTINGS, type ServiceRole, type Settings } from '#runtime';
import { StoreModule } from '#store';
import { StreamReader } from '#streams';
import { Hub } from './fanout/hub.js';
import { StreamCensus } from './fanout/stream-census.js';
import { Drainer } from './streams/drainer.js';
import { KeyEnforcer } from './streams/key-enforcer.js';
import { StreamOpener } from './streams/stream-opener.js';
import { StreamsController } from './streams/streams.controller.js';
import { Sweeper } from './streams/sweeper.js';

const streamReader = {
  provide: StreamReader,
  inject: [SETTINGS],
  useFactory: (settings: Settings) => new StreamReader(settings.REDIS_URL),
};

@Module({
  imports: [StoreModule, AccessModule],
  controllers: [StreamsController],
  providers: [streamReader, StreamCensus, Hub, KeyEnforcer, Sweeper, Drainer, StreamOpener],
})
class GatewayModule {}

export const gateway: ServiceRole = { name: 'gateway', module: GatewayModule };
