import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Body, Controller, Delete, Get, Inject, Param, Patch, Post } from '@nestjs/common';
import { hashSecret, Needs, UnreadableSecret, Workspace, Vault, Workspaces, type Scope } from '#access';
import { HeadLocks } from '#log';
import { Database, type Queryable } from '#postgres';
import { actorOf, attemptReply, attemptsReply, checkCursor, checkReply, deadLettersReply, fields } from '#protocol';
import { DEFAULT_GRACE_SECONDS, invalid, LIMITS, listQuery, newId, Problem, resendInput, resendReply } from '#protocol';
import { rewindInput, webhookChangeInput, webhookCheckInput, webhookInput, webhookReply } from '#protocol';
import { refuseToken, webhookRotationInput, webhooksReply, webhookWithSecretReply } from '#protocol';
import type { Check, Filter, ListQuery, Resend, ResendInput, RewindInput, Webhook, WebhookAttempt } from '#protocol';
import type { WebhookAttemptList, WebhookChangeInput, WebhookCheckInput, WebhookInput, WebhookList } from '#protocol';
import type { WebhookRotationInput, WebhookWithSecret } from '#protocol';
import { Answers, checkUrlAddress, JsonText, readPage, SETTINGS, type Settings } from '#runtime';
import { cursorAt, deleteCursor, rewindCursor, timesOf, type CursorChange } from '../cursor-store.js';
import { DeadLetters } from '../dead-letters.js';
import { readAttempts, requestTest } from './attempts.js';
import { changeWebhook, createWebhook, pauseWebhook, readSecrets, readWebhooks } from './webhook-store.js';
import { resumeWebhook, rotateWebhook, type WebhookRow, type WebhookSettings } from './webhook-store.js';

const TEST_POLL_MS = 100;
const TEST_GRACE_MS = 10_000;

const newWebhookSecret = (): string => `whsec_${randomBytes(32).toString('base64')}`;

const present = ({ floor: _floor, kept_through: _kept, ...row }: WebhookRow): Webhook => ({ ...row, ...timesOf(row) });

/** The same headers give the same text, whatever their order and the case of their names. */
function headersJson(headers: Record<string, string>): string {
  const entries = Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value] as const);
  return JSON.stringify(Object.fromEntries(entries.toSorted(([a], [b]) => (a < b ? -1 : 1))));
}

@Controller('v1/webhooks')
@Needs('manage', 'read')
export class WebhooksController {
  constructor(
    private readonly database: Database,
    private readonly headLocks: HeadLocks,
    private readonly workspaces: Workspaces,
    private readonly vault: Vault,
    @Inject(SETTINGS) private readonly settings: Settings,
  ) {}

  @Post()
  @Answers(201, 'Have every event that this key may see posted to a URL', webhookWithSecretReply)
  async create(
    @Workspace() { by, workspaceId }: Scope,
    @Body({ schema: webhookInput }) input: WebhookInput,
  ): Promise<WebhookWithSecret> {
    checkUrlAddress('url', input.url, this.settings.RUNFEED_WEBHOOK_ALLOW_CIDRS);
    await this.workspaces.get(workspaceId);
    const change = { by, workspaceId, id: newId() };
    const secret = input.secret ?? newWebhookSecret();
    const { url, filter, after_seq } = input;
    const created = await createWebhook(
      this.headLocks.for(workspaceId),
      change,
      {
        ...this.settingsOf(change.id, input),
        url,
        filter: filter ?? {},
        secret: this.vault.encrypt(secret, change.id),
      },
      after_seq == null ? undefined : await cursorAt(this.database.for(workspaceId), workspaceId, after_seq),
    );
    if (created) return { ...(await this.show(change)), secret };
    const limits = `A member may have ${LIMITS.webhooksPerMember} webhooks, and a workspace ${LIMITS.webhooksPerWorkspace}.`;
    throw new Problem('invalid_state', `${limits} Delete one first.`);
  }

  @Post('check')
  @Answers(200, "Check a webhook's address, or compare its secret and headers", checkReply, 'Nothing is saved or sent.')
  async check(
    @Workspace() scope: Scope,
    @Body({ schema: webhookCheckInput }) { url, id, secret, headers }: WebhookCheckInput,
  ): Promise<Check> {
    if (url) checkUrlAddress('url', url, this.settings.RUNFEED_WEBHOOK_ALLOW_CIDRS);
    const row = id && (await this.find({ ...scope, id }));
    const stored = row ? await readSecrets(this.database.for(row.workspace_id), row.id) : {};
    const differs = (kept: string | null | undefined, given: string): boolean =>
      !row || !this.holds(row.id, kept, given);
    const changed = {
      secret: secret && differs(stored.secret, secret),
      headers:
        headers && (stored.headers ? differs(stored.headers, headersJson(headers)) : headersJson(headers) !== '{}'),
    };
    return { changed: Object.entries(changed).flatMap(([field, isChanged]) => (isChanged ? field : [])) };
  }

  @Get()
  @Answers(200, 'List webhooks: its own for a member, and all for an admin', webhooksReply)
  async list(@Workspace(listQuery) { by, workspaceId, query }: Scope<ListQuery>): Promise<WebhookList> {
    const db = this.database.readerFor(workspaceId);
    const { items, next_cursor } = await readPage(query, {
      place: fields.uuid,
      read: (afterId, limit) => readWebhooks(db, { by, workspaceId, afterId, limit }),
      placeOf: (row) => row.id,
    });
    if (items.length === 0) await this.workspaces.get(workspaceId);
    return { webhooks: items.map(present), next_cursor };
  }

  @Get(':id')
  @Answers(200, 'Get one webhook', webhookReply)
  get(@Workspace() scope: Scope, @Param('id') id: string): Promise<Webhook> {
    return this.show({ ...scope, id });
  }

  /** Whoever could point a webhook at their own server could read its headers, so only its own key keeps them in a move. */
  @Patch(':id')
  @Answers(200, 'Change a webhook, and keep its cursor and its secret', webhookReply)
  edit(
    @Workspace() scope: Scope,
    @Param('id') id: string,
    @Body({ schema: webhookChangeInput }) input: WebhookChangeInput,
  ): Promise<Webhook> {
    const { url, headers } = input;
    if (url) checkUrlAddress('url', url, this.settings.RUNFEED_WEBHOOK_ALLOW_CIDRS);
    return this.change(scope, id, (db, change, row) => {
      const moves = url !== undefined && new URL(url).origin !== new URL(row.url).origin;
      if (moves && headers === undefined && row.header_names.length > 0 && row.key_name !== actorOf(scope.by))
        throw invalid({
          field: 'headers',
          detail: "Give them again, or null, to move another key's webhook to a new host.",
        });
      return changeWebhook(db, change, this.settingsOf(row.id, input));
    });
  }

  @Delete(':id')
  @Answers(204, 'Delete a webhook')
  async delete(@Workspace() scope: Scope, @Param('id') id: string): Promise<void> {
    const row = await this.find({ ...scope, id });
    await deleteCursor(this.headLocks.for(scope.workspaceId), 'webhook.deleted', { ...scope, id: row.id });
  }

  @Post(':id/pause')
  @Answers(200, 'Stop delivering, and keep the cursor', webhookReply)
  pause(@Workspace() scope: Scope, @Param('id') id: string): Promise<Webhook> {
    return this.change(scope, id, pauseWebhook);
  }

  /** Resuming is refused if events have expired since the cursor. To accept that gap, the caller rewinds. */
  @Post(':id/resume')
  @Answers(200, 'Deliver again now, from the cursor', webhookReply)
  resume(@Workspace() scope: Scope, @Param('id') id: string): Promise<Webhook> {
    return this.change(scope, id, (db, change, { cursor, floor, head_seq: head }) => {
      checkCursor(cursor, { floor, head, gaps: [] }, 'rewind to after_seq 0 or to the head, and resume');
      return resumeWebhook(db, change);
    });
  }

  @Post(':id/rewind')
  @Answers(200, 'Move the cursor', webhookReply)
  rewind(
    @Workspace() scope: Scope,
    @Param('id') id: string,
    @Body({ schema: rewindInput }) { after_seq }: RewindInput,
  ): Promise<Webhook> {
    return this.change(scope, id, async (db, change, row) =>
      rewindCursor(
        db,
        'webhook.rewound',
        change,
        await cursorAt(this.database.for(scope.workspaceId), scope.workspaceId, after_seq, row),
      ),
    );
  }

  @Post(':id/rotate')
  @Answers(200, 'Make a new secret, and sign with both for a while', webhookWithSecretReply)
  async rotate(
    @Workspace() scope: Scope,
    @Param('id') id: string,
    @Body({ schema: webhookRotationInput }) input: WebhookRotationInput,
  ): Promise<WebhookWithSecret> {
    const [secret, grace] = [input?.secret ?? newWebhookSecret(), input?.grace_seconds ?? DEFAULT_GRACE_SECONDS];
    const rotated = await this.change(scope, id, (db, change) =>
      rotateWebhook(db, change, this.vault.encrypt(secret, change.id), grace),
    );
    return { ...rotated, secret };
  }

  /** A worker sends it, so that it takes the same way through the network as the deliveries. */
  @Post(':id/test')
  @Answers(200, 'Send a test event, and wait for the outcome', attemptReply)
  async test(@Workspace() scope: Scope, @Param('id') givenId: string): Promise<WebhookAttempt> {
    const { id, workspace_id } = await this.findAlive({ ...scope, id: givenId });
    const attemptId = await requestTest(this.database.for(workspace_id), workspace_id, id);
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
      const all = await readAttempts(this.database.for(scope.workspaceId), (await this.find({ ...scope, id })).id);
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

  private async lettersOf(scope: Scope, id: string): Promise<DeadLetters> {
    return new DeadLetters(this.database.for(scope.workspaceId), (await this.find({ ...scope, id })).id, scope.by);
  }

  /** A field that is left out gives `undefined`, and one that is null its default. */
  private settingsOf(id: string, input: WebhookChangeInput): WebhookSettings {
    const orDefault = <T>(given: T | null | undefined, fallback: T): T | undefined =>
      given === null ? fallback : given;
    const headers = orDefault(input.headers, {});
    const header_names = headers && Object.keys(headers);
    return {
      url: input.url,
      filter: orDefault<Filter>(input.filter, {}),
      headers: headers && (header_names?.length ? this.vault.encrypt(headersJson(headers), id) : null),
      header_names,
      batch_size: orDefault(input.batch_size, 1),
      max_attempts: input.max_attempts,
      format: orDefault(input.format, 'envelope'),
    };
  }

  /** Changes a webhook whose key is in use, and returns its new state. */
  private async change(
    scope: Scope,
    id: string,
    apply: (db: Queryable, change: CursorChange, row: WebhookRow) => Promise<void>,
  ): Promise<Webhook> {
    const row = await this.findAlive({ ...scope, id });
    await apply(this.headLocks.for(scope.workspaceId), { ...scope, id: row.id }, row);
    return this.show({ ...scope, id });
  }

  /** Hashes are compared, so that the time taken says nothing of the secret. */
  private holds(id: string, stored: string | null | undefined, secret: string): boolean {
    try {
      return typeof stored === 'string' && hashSecret(this.vault.decrypt(stored, id)) === hashSecret(secret);
    } catch (error) {
      if (error instanceof UnreadableSecret) return false;
      throw error;
    }
  }

  private async show(change: CursorChange): Promise<Webhook> {
    return present(await this.find(change));
  }

  private async find({ by, workspaceId, id }: CursorChange): Promise<WebhookRow> {
    refuseToken(by);
    const selection = { by, workspaceId, id, limit: 1 };
    const [row] = fields.uuid.safeParse(id).success
      ? await readWebhooks(this.database.for(workspaceId), selection)
      : [];
    if (!row) throw new Problem('not_found', 'There is no such webhook, or this key may not see it. Check its id.');
    return row;
  }

  private async findAlive(change: CursorChange): Promise<WebhookRow> {
    const row = await this.find(change);
    if (row.disabled_reason !== 'key_revoked') return row;
    throw new Problem(
      'invalid_state',
      'Its key is revoked or expired. Make a new webhook, with its cursor as after_seq.',
    );
  }
}
