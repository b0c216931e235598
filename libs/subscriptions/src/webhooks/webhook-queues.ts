import { Injectable } from '@nestjs/common';
import { Dispatcher, StoredJobs, type DueJob, type QueueDefinition } from '#jobs';
import { Database } from '#postgres';
import { FairLimiter, gauge, Sweeps, type Loop } from '#runtime';
import { Scanner } from '../scanner.js';
import { Deliverer } from './deliverer.js';
import { countWebhooks, takeDueRounds, type Round } from './delivery-store.js';

const states = gauge('webhooks', 'Webhooks whose key is in use.', 'state');

const COUNT_EVERY_MS = 5000;
const ROUNDS_PER_DISPATCH = 500;
/** This far exceeds one workspace's webhooks. Most rounds only wait for memory, which workspaces share fairly. */
const ROUNDS_IN_HAND = 6000;
/** Each queue has this much memory, which is enough for about a thousand rounds with small events. */
const ROUND_MEMORY = { of: 'webhook rounds', capacity: 48 * 1024 * 1024, maxWaitMs: 5000 };

/**
 * Dispatches a BullMQ job, one round of deliveries, for each webhook with pending events. A webhook that last failed or
 * was slow goes to a separate queue, so dead endpoints cannot crowd out healthy ones.
 */
@Injectable()
export class WebhookQueues {
  private readonly dispatching: Loop;

  constructor(
    private readonly database: Database,
    scanner: Scanner,
    private readonly deliverer: Deliverer,
    dispatcher: Dispatcher,
    jobs: StoredJobs,
    sweeps: Sweeps,
  ) {
    const queues = [this.define('webhooks'), this.define('slow-webhooks')];
    this.dispatching = dispatcher.add({ name: 'Dispatching webhooks', queues, takeDue: () => this.takeDue() });
    jobs.add({ name: 'webhook-tests', slots: 100, handlers: { test_webhook: (job) => deliverer.sendTest(job) } });
    scanner.onMatch = () => this.dispatching.wake();
    sweeps.add('Counting webhooks', () => this.count());
  }

  private define(name: string): QueueDefinition {
    const memory = new FairLimiter(ROUND_MEMORY);
    return {
      name,
      concurrency: ROUNDS_IN_HAND,
      process: async ({ data }, closing) =>
        (await this.deliverer.runRound(data as Round, memory, closing)) && this.dispatching.wake(),
    };
  }

  private async takeDue(): Promise<{ jobs: DueJob[]; hasMore: boolean }> {
    const due = await takeDueRounds(this.database.main, ROUNDS_PER_DISPATCH);
    const jobs = due.map(({ slow, ...data }) => ({
      queue: slow ? 'slow-webhooks' : 'webhooks',
      name: 'round',
      id: `${data.id}-${data.lease_token}`,
      data,
    }));
    return { jobs, hasMore: due.length === ROUNDS_PER_DISPATCH };
  }

  private async count(): Promise<number> {
    const counts = await countWebhooks(this.database.main);
    for (const state of ['active', 'failing', 'paused', 'disabled']) states.set({ state }, 0);
    for (const { state, count } of counts) states.set({ state }, count);
    return COUNT_EVERY_MS;
  }
}
