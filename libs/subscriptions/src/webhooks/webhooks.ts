import { Injectable } from '@nestjs/common';
import type { Store } from '#access';
import type { Target } from '#log';
import { Database } from '#postgres';
import { fields, isKeyFault, Problem, refuseToken } from '#protocol';
import { currentEtagSql } from '../subscription-store.js';
import { readWebhooks, type WebhookRow } from './webhook-store.js';

export function found(row: WebhookRow | undefined): WebhookRow {
  if (!row) throw new Problem('not_found', 'There is no such webhook, or this key may not see it. Check its id.');
  return row;
}

/** Refuses a webhook whose key no longer serves. */
export function alive(row: WebhookRow | undefined): WebhookRow {
  const { disabled_reason, key_name } = found(row);
  if (!isKeyFault(disabled_reason)) return found(row);
  throw new Problem(
    'invalid_state',
    disabled_reason === 'key_revoked'
      ? 'Its key is revoked or expired. Make a new webhook, with its cursor as after_seq.'
      : `Its key ${key_name} lacks the scope read. Give that back, and the webhook goes on from its cursor.`,
  );
}

/** Finds the webhooks that a caller may see. A webhook's name is its id. */
@Injectable()
export class Webhooks implements Store<WebhookRow> {
  readonly currentEtag = currentEtagSql('id = $2::text::uuid');

  constructor(private readonly database: Database) {}

  async find({ by, workspaceId, name: id }: Target): Promise<WebhookRow | undefined> {
    refuseToken(by);
    if (!fields.uuid.safeParse(id).success) return undefined;
    return (await readWebhooks(this.database.for(workspaceId), { by, workspaceId, id, limit: 1 }))[0];
  }
}
