import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Inject } from '@nestjs/common';
import { Serves, type Called } from '#access';
import { Edit, HeadLocks, type Target } from '#log';
import { Database } from '#postgres';
import { fields, Problem, workspaceNotFound, type Resend, type WebhookAttempt } from '#protocol';
import { JsonText, readPage, SETTINGS, type Settings } from '#runtime';
import { DeadLetters } from '../dead-letters.js';
import { readAttempts, requestTest } from './attempts.js';
import { alive, found, Webhooks } from './webhooks.js';

const TEST_POLL_MS = 100;
const TEST_GRACE_MS = 10_000;

/**
 * The routes about what a webhook sends: its tests, its attempts and its dead letters. The class's name gives their tag and
 * `operationId` in `/openapi.json`, so it is the same as that of the other routes of webhooks.
 */
@Controller()
export class WebhooksController {
  constructor(
    private readonly database: Database,
    private readonly headLocks: HeadLocks,
    private readonly webhooks: Webhooks,
    @Inject(SETTINGS) private readonly settings: Settings,
  ) {}

  /** A worker sends it, so that it takes the same way through the network as the deliveries. */
  @Serves('webhooks', 'test')
  async test(called: Called<'webhooks', 'test'>): Promise<WebhookAttempt> {
    const { id, workspace_id } = alive(await this.webhooks.find(called));
    const attemptId = await requestTest(
      new Edit(this.headLocks.for(workspace_id), { ...called, name: id }, 'webhook.tested'),
    );
    if (!attemptId) throw workspaceNotFound();
    const deadline = performance.now() + this.settings.RUNFEED_WEBHOOK_TIMEOUT_SECONDS * 1000 + TEST_GRACE_MS;
    while (performance.now() < deadline) {
      await sleep(TEST_POLL_MS);
      const attempts = await readAttempts(this.database.readerFor(workspace_id), id);
      const attempt = attempts.find(({ id, seq }) => seq === 0 && id >= attemptId);
      if (attempt) return attempt;
    }
    throw new Problem('unavailable', 'No worker has sent the test yet. Once one has, it is among the attempts.');
  }

  @Serves('webhooks', 'attempts')
  async attempts(called: Called<'webhooks', 'attempts'>) {
    const { id, workspace_id } = found(await this.webhooks.find(called));
    const read = async (before: string | undefined): Promise<WebhookAttempt[]> => {
      const all = await readAttempts(this.database.for(workspace_id), id);
      return all.filter((attempt) => before === undefined || attempt.id < before);
    };
    const { items, next_cursor } = await readPage(called.query, { place: fields.uuid, placeOf: (row) => row.id, read });
    return { attempts: items, next_cursor };
  }

  @JsonText()
  @Serves('webhooks', 'deadLetters')
  async deadLetters(called: Called<'webhooks', 'deadLetters'>): Promise<string> {
    return (await this.lettersOf(called)).page(called.query);
  }

  @Serves('webhooks', 'resend')
  async resend(called: Called<'webhooks', 'resend'>): Promise<Resend> {
    return (await this.lettersOf(called)).resend(called.body?.seqs);
  }

  @Serves('webhooks', 'deleteLetter')
  async deleteLetter(called: Called<'webhooks', 'deleteLetter'>): Promise<void> {
    await (await this.lettersOf(called)).delete(called.params.seq);
  }

  private async lettersOf(target: Target): Promise<DeadLetters> {
    const [{ by, workspaceId }, { id }] = [target, found(await this.webhooks.find(target))];
    const webhook = { by, workspaceId, id, name: id };
    return new DeadLetters(this.database.for(workspaceId), this.headLocks.for(workspaceId), 'webhook', webhook);
  }
}
