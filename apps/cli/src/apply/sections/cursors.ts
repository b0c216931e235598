// What the sections for webhooks and for consumers share.
import { z } from 'zod';
import { fields, hasScope, type Consumer, type Webhook } from '#protocol';
import type { Entry } from '../entries.js';
import type { Target } from '../plan.js';
import { keyAfter } from './keys.js';

export const start = z.union([fields.count, z.literal('head')]).nullish();

export const checkKept = (target: Target, seq: number) => target.runfeed.events({ after_seq: seq, limit: 0 });

/** Gives the `after_seq` to create an entry with. */
export async function startOf(target: Target, { spec, at }: Entry<{ after_seq?: z.output<typeof start> }>) {
  const after = spec.after_seq === 'head' ? undefined : (spec.after_seq ?? undefined);
  if (after && target.exists) await at.child('after_seq').check(() => checkKept(target, after));
  else if (after) at.child('after_seq').mistake('The workspace is new, and has no such event.');
  return after;
}

export async function memberNames(target: Target): Promise<Set<string>> {
  const members = (await target.list('keys')).filter(({ role }) => role === 'member');
  return new Set(members.map(({ name }) => name));
}

/** Says whether its key may not read once the file is applied. No file changes an operator's, so there `isRevoked` decides. */
export async function losesItsKey(target: Target, keyName: string, isRevoked: boolean): Promise<boolean> {
  if (keyName.includes('/')) return isRevoked;
  const owner = await keyAfter(target, keyName);
  return !owner || !hasScope(owner, 'read');
}

/** Says what a deletion loses. */
export function describeCursor({ cursor, head_seq, dead_letters }: Webhook | Consumer): string {
  const letters = dead_letters > 0 ? `, and ${dead_letters} dead ${dead_letters === 1 ? 'letter' : 'letters'}` : '';
  return `with its cursor at ${cursor} of ${head_seq}${letters}`;
}
