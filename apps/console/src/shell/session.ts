import { useCallback, useEffect, useState } from 'react';
import { RunfeedError, type Me, type Runfeed } from '#client';
import { messageOf } from '../shared/format.js';
import { clientOf, isToken, STORED_KEY } from './credential.js';
import { takeSignInFailure, type Sso } from './sso.js';

const RETRY_MS = 1000;
/** A view that makes no request of its own learns this soon that its credential is gone or has changed. */
const RECHECK_MS = 5000;

const KEY_REFUSED = 'That key is wrong, expired or revoked. Ask an admin for another.';
const KEY_ENDED = 'Your key has expired or been revoked. Sign in with another.';
const SESSION_ENDED = 'Your session has ended. Sign in again.';
const NO_ANSWER = 'Runfeed does not answer. Trying again…';

export type Session = { client: Runfeed; me: Me };

/** The name by which stored things know this key. */
export const actorOf = ({ role, name }: Me): string => (role === 'operator' ? `_system/${name}` : name);

/** With no key, it is the browser's cookie. */
type Credential = { key?: string };

export const isUnauthorized = (error: unknown): boolean => error instanceof RunfeedError && error.status === 401;

/** Whether the server refused a request for good, rather than being away or busy. */
export const isRefusal = (error: unknown): boolean =>
  error instanceof RunfeedError && error.status >= 400 && error.status < 500 && error.status !== 429;

const signInFailure = takeSignInFailure();

function storedCredential(): Credential | undefined {
  const key = sessionStorage.getItem(STORED_KEY);
  return key === null ? undefined : { key };
}

/** Asks until a core answers. */
function useSso(): Sso | undefined {
  const [sso, setSso] = useState<Sso>();
  useEffect(() => {
    const ask = (): void => {
      clientOf(undefined)
        .request<Sso>('GET', '/auth/session')
        .then(setSso, () => setTimeout(ask, RETRY_MS));
    };
    ask();
  }, []);
  return sso;
}

export function useSession() {
  const sso = useSso();
  const [credential, setCredential] = useState(storedCredential);
  const [session, setSession] = useState<Session>();
  const [error, setError] = useState(signInFailure);

  const forget = useCallback((reason?: string) => {
    sessionStorage.removeItem(STORED_KEY);
    setCredential(undefined);
    setSession(undefined);
    setError(reason);
  }, []);

  const signIn = (key: string): void => {
    if (!/^[ -~]+$/.test(key)) return setError('That is not a key. Paste the whole secret, and nothing else.');
    setError(undefined);
    setCredential({ key });
  };

  const usesCookie = !!credential && credential.key === undefined;
  const signOut = async (): Promise<void> => {
    try {
      if (usesCookie) await clientOf(undefined).request('POST', '/auth/logout');
      forget();
    } catch (cause) {
      setError(`You are still signed in. ${messageOf(cause)}`);
    }
  };

  useEffect(() => {
    if (sso?.has_cookie) setCredential((current) => current ?? {});
  }, [sso]);

  useEffect(() => {
    if (!credential) return undefined;
    const { key } = credential;
    const [refused, ended] = key === undefined ? [signInFailure, SESSION_ENDED] : [KEY_REFUSED, KEY_ENDED];
    let isCurrent = true;
    let known: string | undefined;
    let timer: ReturnType<typeof setTimeout> | undefined;
    const client = clientOf(key, () => isCurrent && forget(known ? ended : refused));
    const check = async (): Promise<void> => {
      try {
        const me = await client.me();
        // An admin may change a key's scopes, and another tab may switch the cookie to another workspace.
        if (isCurrent && known !== JSON.stringify(me)) {
          known = JSON.stringify(me);
          if (key !== undefined) sessionStorage.setItem(STORED_KEY, key);
          setSession({ client, me });
          setError((shown) => (shown === NO_ANSWER ? undefined : shown));
        }
      } catch (cause) {
        if (!isCurrent || isUnauthorized(cause)) return;
        if (!known && isRefusal(cause)) return forget(messageOf(cause));
        if (!known) setError(NO_ANSWER);
      }
      if (isCurrent) timer = setTimeout(() => void check(), known ? RECHECK_MS : RETRY_MS);
    };
    void check();
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [credential, forget]);

  return {
    session,
    hasToken: isToken(credential?.key),
    checking: !!credential && !session,
    error,
    hideError: () => setError(undefined),
    loginUrl: sso?.login_url,
    workspaces: (usesCookie && sso?.workspaces) || [],
    signIn,
    signOut,
  };
}
