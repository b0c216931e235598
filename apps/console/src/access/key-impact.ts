// Words the warning that comes before a key is revoked, or loses the scope `read`.
import type { Key } from '#client';
import { isKeyFault } from '../cursors/cursor.js';
import { listStopped, warningOf } from '../exports/impact.js';
import { hasScopes } from '../shared/scopes.js';
import { actorOf, type Session } from '../shell/session.js';

/** Gives paragraphs to add to a question, which name the exports, webhooks and consumers that work in the key's name. */
export async function warningForKey({ client, me }: Session, key: Key): Promise<string> {
  const { keys, webhooks, consumers } = client.manage;
  const ofExports = warningOf((await keys.impact(key.name)).exports);
  if (!hasScopes(me, 'read'))
    return `${ofExports}\n\nIts webhooks and consumers stop. Listing them needs the scope read.`;

  const [pushed, pulled] = await Promise.all([webhooks.list(), consumers.list()]);
  const isOfKey = ({ key_name }: { key_name: string }): boolean => key_name === actorOf(key);
  const urls = pushed.filter((each) => isOfKey(each) && !isKeyFault(each.disabled_reason)).map(({ url }) => url);
  const names = pulled.filter((each) => isOfKey(each) && !isKeyFault(each.state)).map(({ name }) => name);
  const elsewhere = key.role === 'operator' ? '\n\nAny webhook or consumer that it has in a workspace stops too.' : '';
  return ofExports + listStopped('webhook', urls) + listStopped('consumer', names) + elsewhere;
}
