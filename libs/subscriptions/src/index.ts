// A cursor is a stored place in a view of the log. A webhook is one that is pushed, and a consumer one that is pulled.
import { Module } from '@nestjs/common';
import type { Table } from '#postgres';
import { ConsumersController } from './consumers/consumers.controller.js';
import { LagMetrics } from './consumers/lag-metrics.js';
import { Leases } from './consumers/leases.js';
import { WaitingPulls } from './consumers/waiting-pulls.js';
import { eraseDeadLetters } from './dead-letters.js';
import { eraseOwed, OwedEvents } from './owed-events.js';
import { Scanner } from './scanner.js';
import { Stalls } from './stalls.js';
import { Deliverer } from './webhooks/deliverer.js';
import { WebhooksController as DeliveriesController } from './webhooks/deliveries.controller.js';
import { Sender } from './webhooks/sender.js';
import { WebhookQueues } from './webhooks/webhook-queues.js';
import { WebhooksController } from './webhooks/webhooks.controller.js';
import { Webhooks } from './webhooks/webhooks.js';

export { HELD_CONSUMERS, HELD_WEBHOOKS } from './holdings.js';

@Module({
  controllers: [WebhooksController, DeliveriesController, ConsumersController],
  providers: [Webhooks, Leases, WaitingPulls],
})
export class SubscriptionsCoreModule {}

@Module({ providers: [Scanner, Sender, Deliverer, WebhookQueues, LagMetrics, OwedEvents, Stalls] })
export class SubscriptionsWorkerModule {
  static readonly tables: Table[] = [
    // Before the dead letters, which may be made from these.
    { name: 'owed_events', erase: eraseOwed },
    { name: 'dead_letters', erase: eraseDeadLetters },
    {
      name: 'webhooks',
      encrypted: ['url', 'secret', 'old_secret', 'headers'],
      inUseWhile: { old_secret: 'old_secret_until > now()' },
    },
    { name: 'webhook_scans' },
    { name: 'webhook_attempts', notPurged: 'A foreign key deletes them with their webhook.' },
  ];
}
