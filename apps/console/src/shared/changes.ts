// How the console sends a change: at most once, and with the screen read again afterwards.
import { useRef, useState } from 'react';
import { RunfeedError, type CallOptions } from '#client';
import { messageOf } from './format.js';
import { isOutage, refresh } from './reads.js';

const MAY_HAVE_WORKED = 'It may have gone through. Trying again is safe, as it will not happen twice.';
const HAS_WORKED =
  'Your earlier try did go through, with what the form held then. This one differs, and was not carried out. ' +
  'If you send it again, it counts as a new one.';

/** Makes a request with the options that guard it. */
export type Send = <Reply>(request: (options: CallOptions) => Promise<Reply>) => Promise<Reply>;

export const hasCode = (error: unknown, code: string): boolean => error instanceof RunfeedError && error.code === code;

/** `crypto.randomUUID` is missing on plain http. */
const newKey = (): string => crypto.getRandomValues(new Uint32Array(4)).join('-');

/** Sends under one idempotency key until a request is known to have worked, so a lost reply does not make it happen twice. */
export function useSendOnce(): Send {
  const key = useRef<string>(undefined);
  return async (request) => {
    try {
      const reply = await request({ idempotencyKey: (key.current ??= newKey()) });
      key.current = undefined;
      return reply;
    } catch (cause) {
      if (isOutage(cause)) throw new Error(`${cause.message} ${MAY_HAVE_WORKED}`, { cause });
      if (!hasCode(cause, 'idempotency_conflict')) throw cause;
      key.current = undefined;
      throw new Error(HAS_WORKED, { cause });
    }
  };
}

/** Runs a change, keeps its failure for the screen, and reads the screen again. Returns whether it worked. */
export type Change = (action: () => Promise<unknown>) => Promise<boolean>;

export function useChange(): { change: Change; refusal?: string } {
  const [refusal, setRefusal] = useState<string>();
  const change: Change = async (action) => {
    setRefusal(undefined);
    try {
      await action();
      return true;
    } catch (cause) {
      setRefusal(messageOf(cause));
      return false;
    } finally {
      // A refusal too may mean that the screen is old.
      void refresh();
    }
  };
  return { change, refusal };
}
