import { Module } from '@nestjs/common';
import type { Table } from '#postgres';
import { DroppedWritesController } from './dropped-writes.controller.js';
import { Erasure } from './erasure.js';
import { PresenceController } from './presence.js';
import { expireGateways, StreamQuota } from './stream-quota.js';
import { TenancyController } from './tenancy.controller.js';

export { requestErasure } from './erasure.js';
export { StreamQuota } from './stream-quota.js';

@Module({ controllers: [TenancyController, PresenceController, DroppedWritesController] })
export class TenancyCoreModule {}

@Module({ providers: [StreamQuota], exports: [StreamQuota] })
export class TenancyGatewayModule {}

@Module({ providers: [Erasure] })
export class TenancyWorkerModule {
  static readonly tables: Table[] = [
    { name: 'gateways', notPurged: 'It names no workspace.', expire: expireGateways },
    ...['gateway_streams', 'gateway_readers'].map((name) => ({
      name,
      notPurged: 'It holds only counts of open streams, which go with their streams or gateway.',
    })),
  ];
}
