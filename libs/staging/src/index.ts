import { Module } from '@nestjs/common';
import { includeInOutboxAge } from '#log';
import type { Table } from '#postgres';
import { eraseStaged } from './erase.js';
import { SetAsideController } from './set-aside.controller.js';
import { StagedAppender } from './staged-appender.js';
import { OLDEST_STAGED_AT } from './staged-store.js';
import { Staging } from './staging.js';

@Module({ controllers: [SetAsideController] })
export class StagingCoreModule {}

@Module({ providers: [StagedAppender, Staging] })
export class StagingRelayModule {
  constructor() {
    includeInOutboxAge(OLDEST_STAGED_AT);
  }
}

@Module({})
export class StagingWorkerModule {
  // A row can move between the two at any time, so one erasure covers both.
  static readonly tables: Table[] = [{ name: 'staged', erase: eraseStaged }, { name: 'set_aside' }];

  constructor() {
    includeInOutboxAge(OLDEST_STAGED_AT);
  }
}
