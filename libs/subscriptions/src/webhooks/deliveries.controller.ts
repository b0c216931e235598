import { setTimeout as sleep } from 'node:timers/promises';
import { Body, Controller, Delete, Get, Inject, Param, Post } from '@nestjs/common';
import { Needs, Workspace, type Scope } from '#access';
import { HeadLocks } from '#log';
import { Database } from '#postgres';
import { attemptReply, attemptsReply, deadLettersReply, fields, listQuery, Problem } from '#protocol';
import { resendInput, resendReply, workspaceNotFound } from '#protocol';
import type { ListQuery, Resend, ResendInput, WebhookAttempt, WebhookAttemptList } from '#protocol';
import { Answers, JsonText, readPage, SETTINGS, type Settings } from '#runtime';
import { DeadLetters } from '../dead-letters.js';
import { readAttempts, requestTest } from './attempts.js';
import { Webhooks } from './webhooks.js';

const TEST_POLL_MS = 100;
const TEST_GRACE_MS = 10_000;

/**
 * The routes about what a webhook sends: its tests, its attempts and its dead letters. The class's name gives their tag and
 * `operationId` in `/openapi.json`, so it is the same as that of the other routes of webhooks.
 */
@Controller('v1/webhooks')
@Needs('manage', 'read')
export class WebhooksController {
  constructor(
    private readonly database: Database,
    private readonly headLocks: HeadLocks,
    private readonly webhooks: Webhooks,
    @Inject(SETTINGS) private readonly settings: Settings,
  ) {}

  /** A worker sends it, so that it takes the same way through the network as the deliveries. */
  @Post(':id/test')
  @Answers(200, 'Send a test event, and wait for the outcome', attemptReply)
  async test(@Workspace() scope: Scope, @Param('id') givenId: string): Promise<WebhookAttempt> {
    const { id, workspace_id } = await this.webhooks.findAlive({ ...scope, id: givenId });
    const attemptId = await requestTest(this.headLocks.for(workspace_id), { ...scope, id });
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

  @Get(':id/attempts')
  @Answers(200, 'List the latest attempts, newest first', attemptsReply)
  async attempts(@Workspace(listQuery) scope: Scope<ListQuery>, @Param('id') id: string): Promise<WebhookAttemptList> {
    const read = async (before: string | undefined): Promise<WebhookAttempt[]> => {
      const all = await readAttempts(
        this.database.for(scope.workspaceId),
        (await this.webhooks.find({ ...scope, id })).id,
      );
      return all.filter((attempt) => before === undefined || attempt.id < before);
    };
    const { items, next_cursor } = await readPage(scope.query, { place: fields.uuid, placeOf: (row) => row.id, read });
    return { attempts: items, next_cursor };
  }

  @Get(':id/dead-letters')
  @JsonText()
  @Answers(200, 'List the events that it has passed over', deadLettersReply, 'A page, oldest first.')
  async deadLetters(@Workspace(listQuery) scope: Scope<ListQuery>, @Param('id') id: string): Promise<string> {
    return (await this.lettersOf(scope, id)).page(scope.query);
  }

  @Post(':id/dead-letters/retry')
  @Answers(202, 'Send dead letters again', resendReply, 'Each gets one attempt, and stays if that fails.')
  async resend(
    @Workspace() scope: Scope,
    @Param('id') id: string,
    @Body({ schema: resendInput }) input: ResendInput,
  ): Promise<Resend> {
    return (await this.lettersOf(scope, id)).resend(input?.seqs);
  }

  @Delete(':id/dead-letters/:seq')
  @Answers(204, 'Delete a dead letter')
  async deleteLetter(@Workspace() scope: Scope, @Param('id') id: string, @Param('seq') seq: string): Promise<void> {
    await (await this.lettersOf(scope, id)).delete(seq);
  }

  private async lettersOf(scope: Scope, givenId: string): Promise<DeadLetters> {
    const [{ workspaceId }, { id }] = [scope, await this.webhooks.find({ ...scope, id: givenId })];
    return new DeadLetters(this.database.for(workspaceId), this.headLocks.for(workspaceId), 'webhook', {
      ...scope,
      id,
    });
  }
}
