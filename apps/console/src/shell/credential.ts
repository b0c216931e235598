import { Runfeed } from '#client';
import { withVerbatim } from '#protocol/exact-json';
import { noteServerTime } from '../shared/clock.js';
import { takingTurns } from './stream-turns.js';

/** A key lives in `sessionStorage`: it survives a reload, and is forgotten when the tab closes. */
export const STORED_KEY = 'runfeed.key';

/** The server honours the session's cookie only beside this header, whose value says which cookie to read. */
export const SESSION_HEADER = { 'runfeed-session': location.protocol.slice(0, -1) };

/** Whether a secret is a token or a JWT. `/v1/me` does not say, and gives a token its key's role. */
export const isToken = (secret = ''): boolean => /^(rft_|eyJ[\w-]*\.)/.test(secret);

export function credentialHeaders(): Record<string, string> {
  const key = sessionStorage.getItem(STORED_KEY);
  return key ? { authorization: `Bearer ${key}` } : SESSION_HEADER;
}

/**
 * Every request and stream of every view goes through such a client, so each of them notices a revoked credential. With no
 * `key`, the browser's cookie identifies it.
 */
export function clientOf(key: string | undefined, onUnauthorized?: () => void): Runfeed {
  return new Runfeed({
    url: location.origin,
    key,
    // A form says at once that there was no answer, and the user decides whether to try again.
    retryForMs: 0,
    fetch: (url, init) => {
      const headers = { ...Object.fromEntries(new Headers(init?.headers)), ...(key === undefined && SESSION_HEADER) };
      const body = typeof init?.body === 'string' ? withVerbatim(init.body) : init?.body;
      return takingTurns(new URL(url as string), async (target) => {
        const response = await fetch(target, { ...init, headers, body });
        noteServerTime(response);
        if (response.status === 401) onUnauthorized?.();
        return response;
      });
    },
  });
}
