import { useState } from 'react';
import { CursorExpiredError, type Runfeed } from '#client';
import type { Webhook, WebhookAttempt, WebhookWithSecret } from '#protocol';
import { describeStart, KEY_CANNOT_READ, REFRESH_MS, retrying, type State } from '../cursors/cursor.js';
import type { Send } from '../shared/changes.js';
import { formatDuration } from '../shared/format.js';
import { useListOrOne } from '../shared/lists.js';

const DISABLED_BECAUSE: Record<NonNullable<Webhook['disabled_reason']>, string> = {
  failing: 'The endpoint failed for too long. Fix it, then resume.',
  gone: 'The endpoint answered 410 Gone, which asks for no more.',
  cursor_expired: 'Events that it had not yet sent are no longer kept. Rewind it, then resume.',
  key_revoked: 'Its key is revoked or expired. Create a new webhook that starts after its cursor.',
  key_cannot_read: KEY_CANNOT_READ,
};

const CURSOR_EXPIRED = `${DISABLED_BECAUSE.cursor_expired} Rewinding to 0 goes on from the oldest event kept.`;

export function stateOf(webhook: Webhook): State {
  const { state, disabled_reason, failures } = webhook;
  if (disabled_reason) return { label: 'Disabled', tone: 'error', reason: DISABLED_BECAUSE[disabled_reason] };
  if (state === 'paused') return { label: 'Paused', tone: 'manage-gone' };
  return failures === 0 ? { label: 'Active', tone: 'success' } : retrying(webhook, 'now');
}

export const answerOf = ({ status, error }: WebhookAttempt): string => error ?? `HTTP ${status}`;

export type Webhooks = ReturnType<typeof useWebhooks>;

/** Returns a workspace's webhooks, or the one with `openedId`, the actions on them, and the message from the last action. */
export function useWebhooks(client: Runfeed, openedId: string) {
  const calls = client.manage.webhooks;
  const { list, opened } = useListOrOne(calls, openedId, { refreshMs: REFRESH_MS });
  const [issued, setIssued] = useState<WebhookWithSecret>();
  const [notice, setNotice] = useState<string>();

  const change = (action: () => Promise<unknown>): Promise<boolean> => {
    setNotice(undefined);
    return list.change(action);
  };

  return {
    list,
    opened,
    issued,
    notice,
    hideSecret: () => setIssued(undefined),
    onCreated: setIssued,
    onChanged: ({ url }: Webhook) => setNotice(`Saved the webhook to ${url}.`),
    rotate: ({ id }: Webhook, grace_seconds: number, send: Send) =>
      change(async () => setIssued(await send((once) => calls.rotate(id, { grace_seconds }, once)))),
    pause: ({ id }: Webhook) => change(() => calls.pause(id)),
    resume: ({ id }: Webhook) =>
      change(() =>
        calls.resume(id).catch((error: unknown) => {
          throw error instanceof CursorExpiredError ? new Error(CURSOR_EXPIRED) : error;
        }),
      ),
    rewind: (webhook: Webhook, after_seq: number) =>
      change(async () => {
        const { state } = await calls.rewind(webhook.id, { after_seq });
        setNotice(`Delivery goes on ${describeStart(after_seq)}${state === 'active' ? '' : ', once you resume it'}.`);
      }),
    test: (webhook: Webhook) =>
      change(async () => {
        setNotice(`Sending a test to ${webhook.url}…`);
        const attempt = await calls.test(webhook.id).finally(() => setNotice(undefined));
        if (!attempt.ok) throw new Error(`The test to ${webhook.url} failed: ${answerOf(attempt)}`);
        setNotice(`${webhook.url} accepted the test: ${answerOf(attempt)} in ${formatDuration(attempt.duration_ms)}.`);
      }),
    remove: ({ id, url, etag }: Webhook) =>
      change(async () => {
        await calls.delete(id, { ifMatch: etag });
        setIssued((shown) => (shown?.id === id ? undefined : shown));
        setNotice(`Deleted the webhook to ${url}.`);
      }),
  };
}
