import { Injectable } from '@nestjs/common';
import { Vault } from '#access';
import { Database } from '#postgres';
import { fields, Problem, refuseToken, type Principal, type Webhook } from '#protocol';
import { timesOf, type SubscriptionChange } from '../subscription-store.js';
import { readWebhooks, type WebhookRow } from './webhook-store.js';

/** Finds the webhooks that a caller may see, and gives them as that caller may see them. */
@Injectable()
export class Webhooks {
  constructor(
    private readonly database: Database,
    private readonly vault: Vault,
  ) {}

  async find({ by, workspaceId, id }: SubscriptionChange): Promise<WebhookRow> {
    refuseToken(by);
    const selection = { by, workspaceId, id, limit: 1 };
    const [row] = fields.uuid.safeParse(id).success
      ? await readWebhooks(this.database.for(workspaceId), selection)
      : [];
    if (!row) throw new Problem('not_found', 'There is no such webhook, or this key may not see it. Check its id.');
    return row;
  }

  async findAlive(change: SubscriptionChange): Promise<WebhookRow> {
    const row = await this.find(change);
    if (row.disabled_reason !== 'key_revoked') return row;
    throw new Problem(
      'invalid_state',
      'Its key is revoked or expired. Make a new webhook, with its cursor as after_seq.',
    );
  }

  async show(change: SubscriptionChange): Promise<Webhook> {
    return this.present(await this.find(change), change.by);
  }

  /**
   * A URL may be a credential, so it is shown whole only to a caller who may change the webhook. Reading a webhook and
   * changing it need the same role and scopes, so that is every reader who is not read-only.
   */
  present(stored: WebhookRow, by: Principal): Webhook {
    const { floor: _floor, copies_through: _copiesThrough, origin, ...row } = stored;
    const url = by.readOnly ? undefined : this.vault.tryDecrypt(row.url, row.id);
    return { ...row, ...timesOf(row), url: url ?? origin, url_hidden: url === undefined };
  }
}
