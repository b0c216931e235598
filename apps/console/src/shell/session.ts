import { useCallback, useEffect, useMemo, useState } from 'react';
import type { Me, Runfeed } from '#client';
import { messageOf } from '../shared/format.js';
import { isRefusal, useLoaded } from '../shared/reads.js';
import { clientOf, isToken, STORED_KEY } from './credential.js';
import { takeSignInFailure, type Sso } from './sso.js';

/** A view that makes no request of its own learns this soon that its credential is gone or has changed. */
const RECHECK_MS = 5000;

const KEY_REFUSED = 'That key is wrong, expired or revoked. Ask an admin for another.';
const KEY_ENDED = 'Your key has expired or been revoked. Sign in with another.';
const SESSION_ENDED = 'Your session has ended. Sign in again.';
const NO_ANSWER = 'Runfeed does not answer. Trying again…';

export type Session = { client: Runfeed; me: Me };

/** The name by which stored things know this key. */
export const actorOf = ({ role, name }: Me): string => (role === 'operator' ? `_system/${name}` : name);

export const identityOf = ({ workspace_id, name, role }: Me): string => `${workspace_id}/${name}/${role}`;

/** With no key, it is the browser's cookie. */
type Credential = { key?: string };

const browser = clientOf(undefined);
const signInFailure = takeSignInFailure();

function storedCredential(): Credential | undefined {
  const key = sessionStorage.getItem(STORED_KEY);
  return key === null ? undefined : { key };
}

const readSso = (client: Runfeed, signal: AbortSignal): Promise<Sso> =>
  client.request('GET', '/auth/session', { signal });

export function useSession() {
  const { value: sso } = useLoaded(browser, ['sso'], readSso, { isFixed: true });
  const [credential, setCredential] = useState(storedCredential);
  const [unauthorized, setUnauthorized] = useState<Credential>();
  const [error, setError] = useState(signInFailure);

  const forget = useCallback((reason?: string) => {
    sessionStorage.removeItem(STORED_KEY);
    setCredential(undefined);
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
      if (usesCookie) await browser.request('POST', '/auth/logout');
      forget();
    } catch (cause) {
      setError(`You are still signed in. ${messageOf(cause)}`);
    }
  };

  useEffect(() => {
    if (sso?.has_cookie) setCredential((current) => current ?? {});
  }, [sso]);

  const client = useMemo(() => credential && clientOf(credential.key, () => setUnauthorized(credential)), [credential]);
  // An admin may change a key's scopes, and another tab may switch the cookie to another workspace.
  const { value: me, cause } = useLoaded(client, ['me'], (own) => own.me(), { refreshMs: RECHECK_MS });

  useEffect(() => {
    if (!credential) return;
    const { key } = credential;
    const [refused, ended] = key === undefined ? [signInFailure, SESSION_ENDED] : [KEY_REFUSED, KEY_ENDED];
    if (unauthorized === credential) forget(me ? ended : refused);
    else if (!me && isRefusal(cause)) forget(messageOf(cause));
    else if (me && key !== undefined) sessionStorage.setItem(STORED_KEY, key);
  }, [credential, unauthorized, me, cause, forget]);

  // One cookie may come to stand for another identity. Each gets a client of its own, and so shares no cached answer.
  const identity = me && identityOf(me);
  const ofIdentity = useMemo(() => client?.in(undefined), [client, identity]);
  const session: Session | undefined = ofIdentity && me && { client: ofIdentity, me };

  return {
    session,
    hasToken: isToken(credential?.key),
    checking: !!credential && !session,
    error: !me && cause && !isRefusal(cause) ? NO_ANSWER : error,
    hideError: () => setError(undefined),
    loginUrl: sso?.login_url,
    workspaces: (usesCookie && sso?.workspaces) || [],
    signIn,
    signOut,
  };
}
