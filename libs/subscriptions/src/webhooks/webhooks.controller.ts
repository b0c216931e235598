import { randomBytes } from 'node:crypto';
import { Body, Controller, Delete, Get, Inject, Param, Patch, Post } from '@nestjs/common';
import { hashSecret, Needs, Workspace, Vault, Workspaces, type Scope } from '#access';
import { HeadLocks } from '#log';
import { Database, type Queryable } from '#postgres';
import { actorOf, checkCursor, checkReply, DEFAULT_GRACE_SECONDS, fields, invalid, LIMITS } from '#protocol';
import { listQuery, newId, Problem, rewindInput, webhookChangeInput, webhookCheckInput } from '#protocol';
import { webhookInput, webhookReply, webhookRotationInput, webhooksReply, webhookWithSecretReply } from '#protocol';
import type { Check, Filter, ListQuery, RewindInput, Webhook, WebhookChangeInput, WebhookCheckInput } from '#protocol';
import type { WebhookInput, WebhookList, WebhookRotationInput, WebhookWithSecret } from '#protocol';
import { Answers, checkUrlAddress, readPage, SETTINGS, type Settings } from '#runtime';
import { cursorAt, deleteSubscription, rewindSubscription, type SubscriptionChange } from '../subscription-store.js';
import { changeWebhook, createWebhook, DEFAULTS, pauseWebhook, readSecrets, readWebhooks } from './webhook-store.js';
import { resumeWebhook, rotateWebhook, type WebhookRow, type WebhookSettings } from './webhook-store.js';
import { Webhooks } from './webhooks.js';

const newWebhookSecret = (): string => `whsec_${randomBytes(32).toString('base64')}`;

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
    private readonly webhooks: Webhooks,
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
    const { filter, after_seq } = input;
    const created = await createWebhook(
      this.headLocks.for(workspaceId),
      change,
      {
        ...this.settingsOf(change.id, input),
        filter: filter ?? {},
        secret: this.vault.encrypt(secret, change.id),
      },
      after_seq == null ? undefined : await cursorAt(this.database.for(workspaceId), workspaceId, after_seq),
    );
    if (created) return { ...(await this.webhooks.show(change)), secret };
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
    const row = id && (await this.webhooks.find({ ...scope, id }));
    const stored = row ? await readSecrets(this.database.for(row.workspace_id), row.id) : {};
    const differs = (encrypted: string | null | undefined, given: string): boolean =>
      !row || !this.holds(row.id, encrypted, given);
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
    return { webhooks: items.map((row) => this.webhooks.present(row, by)), next_cursor };
  }

  @Get(':id')
  @Answers(200, 'Get one webhook', webhookReply)
  get(@Workspace() scope: Scope, @Param('id') id: string): Promise<Webhook> {
    return this.webhooks.show({ ...scope, id });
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
      const moves = url !== undefined && new URL(url).origin !== row.origin;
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
    const row = await this.webhooks.find({ ...scope, id });
    await deleteSubscription(this.headLocks.for(scope.workspaceId), 'webhook.deleted', { ...scope, id: row.id });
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
      rewindSubscription(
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

  /** A field that is left out gives `undefined`, and one that is null its default. */
  private settingsOf(id: string, input: WebhookChangeInput): WebhookSettings {
    const orDefault = <T>(given: T | null | undefined, fallback: T): T | undefined =>
      given === null ? fallback : given;
    const headers = orDefault(input.headers, {});
    const header_names = headers && Object.keys(headers);
    return {
      url: input.url && this.vault.encrypt(input.url, id),
      origin: input.url && new URL(input.url).origin,
      filter: orDefault<Filter>(input.filter, {}),
      headers: headers && (header_names?.length ? this.vault.encrypt(headersJson(headers), id) : null),
      header_names,
      batch_size: orDefault(input.batch_size, DEFAULTS.batch_size),
      max_attempts: input.max_attempts,
      format: orDefault(input.format, DEFAULTS.format),
    };
  }

  /** Changes a webhook whose key is in use, and returns its new state. */
  private async change(
    scope: Scope,
    id: string,
    apply: (db: Queryable, change: SubscriptionChange, row: WebhookRow) => Promise<void>,
  ): Promise<Webhook> {
    const row = await this.webhooks.findAlive({ ...scope, id });
    await apply(this.headLocks.for(scope.workspaceId), { ...scope, id: row.id }, row);
    return this.webhooks.show({ ...scope, id });
  }

  /** Hashes are compared, so that the time taken says nothing of the secret. */
  private holds(id: string, stored: string | null | undefined, secret: string): boolean {
    const clear = stored && this.vault.tryDecrypt(stored, id);
    return typeof clear === 'string' && hashSecret(clear) === hashSecret(secret);
  }
}
