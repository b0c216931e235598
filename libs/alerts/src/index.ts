// An alert is a threshold on the statistics. Cores store it, and workers evaluate it.
import { Module } from '@nestjs/common';
import type { Table } from '#postgres';
import { AlertsController } from './alerts.controller.js';
import { Evaluator } from './evaluator.js';

@Module({ controllers: [AlertsController] })
export class AlertsCoreModule {}

@Module({ providers: [Evaluator] })
export class AlertsWorkerModule {
  static readonly tables: Table[] = [{ name: 'alert_rules' }];
}
