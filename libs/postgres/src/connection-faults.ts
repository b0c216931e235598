import pg from 'pg';
import { tlsFaultOf, type TlsFault } from '#runtime';

/** The URL is wrong, or does not fit the server. The message says what to change, and never quotes the URL. */
export class ConnectionFault extends Error {}

/** Unlike the other faults, this one ends by itself when a failover does. */
export class NoSuitableHost extends ConnectionFault {
  constructor() {
    super('None of the hosts that answer is of the kind that target_session_attrs asks for.');
  }
}

export const isLastingFault = (error: unknown): error is ConnectionFault =>
  error instanceof ConnectionFault && !(error instanceof NoSuitableHost);

const NO_TLS = 'It asks for TLS, which the server does not offer. Turn TLS on there, or set sslmode=prefer.';

const TLS_FAULTS: Record<TlsFault, string> = {
  untrusted: "The server's certificate is not signed by a trusted CA. Name that CA's file in sslrootcert.",
  'wrong name': "The server's certificate is for another host. Use the host that it names, or sslmode=verify-ca.",
  'out of date': "The server's certificate has expired, or is not valid yet.",
  'not TLS': NO_TLS,
  refused: 'The server refused the TLS handshake. Check sslcert, sslkey and the TLS versions.',
};

/** Whether the server turned the connection away for where it came from or how, and not for its password. */
export function isTurnedAway(error: unknown): boolean {
  return error instanceof pg.DatabaseError && /pg_hba\.conf|SSL.* required|is insecure/.test(error.message);
}

export const hasNoTls = ({ message }: Error): boolean => message === 'The server does not support SSL connections';

/** Returns the fault behind a failure to connect, or else the error itself. */
export function explainFailure(error: Error, triedTls: boolean, misspelling: string | undefined): Error {
  const { message } = error;
  const tlsFault = hasNoTls(error) ? 'not TLS' : tlsFaultOf(error);
  if (tlsFault) return new ConnectionFault(misspelling ?? TLS_FAULTS[tlsFault]);
  if (isTurnedAway(error)) {
    const rules = "The server's rules (pg_hba.conf) do not admit this address, user and database";
    return new ConnectionFault(
      triedTls ? `${rules}.` : `${rules} without TLS. If they ask for it, set sslmode=require.`,
    );
  }
  if (message.includes('requires a valid client certificate'))
    return new ConnectionFault('The server asks for a client certificate. Name its files in sslcert and sslkey.');
  if (message.includes('client password must be a'))
    return new ConnectionFault('The server asks for a password, and the URL has none.');
  return error;
}
