// What is said of a webhook and of a consumer alike. Each is a stored cursor.
import type { Consumer, Webhook } from '#protocol';
import { serverNow } from '../shared/clock.js';
import { formatCount, formatTime, plural } from '../shared/format.js';

export type Cursor = Webhook | Consumer;

export const REFRESH_MS = 2000;

export const isKeyFault = (reason: string | null): boolean => reason === 'key_revoked' || reason === 'key_cannot_read';

export const KEY_CANNOT_READ = 'Its key has lost the scope read. It goes on once an admin gives that back.';

/** `tone` is a CSS class. It reuses the colours of run statuses. */
export type State = { label: string; tone: string; reason?: string };

export function retrying({ failures, next_attempt_at }: Cursor, ifDue: string): State {
  const next = next_attempt_at && Date.parse(next_attempt_at) > serverNow() ? formatTime(next_attempt_at) : ifDue;
  return {
    label: 'Retrying',
    tone: 'cancelled',
    reason: `${plural(failures, 'failed attempt')}. Next attempt: ${next}.`,
  };
}

export const describeStart = (afterSeq: number): string =>
  afterSeq === 0 ? 'from the oldest event kept' : `after event ${formatCount(afterSeq)}`;

/** The counts are upper bounds, since a filter may leave some of the events out. */
export function costOfRewind(cursor: Cursor, afterSeq: number): string {
  const moved = afterSeq - cursor.cursor;
  if (afterSeq === 0) {
    const isExpired = ('disabled_reason' in cursor ? cursor.disabled_reason : cursor.state) === 'cursor_expired';
    return isExpired
      ? 'The events between its cursor and that one are lost to it.'
      : 'It gets every kept event again, also those that it has handled.';
  }
  if (moved > 0) return `It skips up to ${plural(Math.min(moved, cursor.lag), 'event')} that it has not handled.`;
  return moved < 0 ? `It gets up to ${plural(-moved, 'event')} again.` : 'That is where it stands.';
}

/** Says what deleting it loses. */
export function describeLoss({ cursor, lag, dead_letters }: Cursor): string {
  const unhandled = lag > 0 ? `, with up to ${plural(lag, 'event')} not yet handled` : '';
  const letters = dead_letters > 0 ? ` Its ${plural(dead_letters, 'dead letter')} will be deleted too.` : '';
  return `Its place at event ${formatCount(cursor)} is lost${unhandled}.${letters}`;
}
