import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import type { PgClient } from './pg-client.js';
import type { Queryable } from './queryable.js';

const WAIT_MS = 1000;

/**
 * A pooler in transaction mode accepts LISTEN and then drops notifications, so the only test is to send one from
 * another connection. The pooler's own connection may go on listening, so the channel is one that is never used again.
 */
export async function hearsNotifications(listener: PgClient, sender: Queryable): Promise<boolean> {
  const channel = `runfeed_test_${randomBytes(8).toString('hex')}`;
  let isHeard = false;
  listener.once('notification', () => (isHeard = true));
  await listener.query(`listen ${channel}`);
  await sender.query(`notify ${channel}`);
  if (!isHeard) await once(listener, 'notification', { signal: AbortSignal.timeout(WAIT_MS) }).catch(() => {});
  // A slow server sends the notification before this answer, and a dead link fails here. Neither counts as a loss.
  await listener.query('select');
  await listener.query(`unlisten ${channel}`);
  return isHeard;
}
