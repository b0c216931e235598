import { EventEmitter } from 'node:events';
import { TLSSocket } from 'node:tls';
import pg from 'pg';
import { insistOnChannelBinding } from './channel-binding.js';
import {
  ConnectionFault,
  explainFailure,
  hasNoTls,
  isLastingFault,
  isTurnedAway,
  NoSuitableHost,
} from './connection-faults.js';
import { candidatesOf, isOfKind, type Candidate } from './host-choice.js';
import { TlsPolicy, type Encryption } from './tls-policy.js';
import { UrlOptions } from './url-options.js';

export interface PgClientConfig extends pg.ClientConfig {
  /** Whether the process's certificates, such as the one in `PGSSLCERT`, are meant for this URL. */
  isOwnDatabase?: boolean;
}

const UNCONNECTED = { ssl: false, sslnegotiation: 'postgres' } as const;
const LISTENER_FIELDS = Object.keys(new EventEmitter());
const CANNOT_CONNECT_NOW = '57P03';
const DEFAULT_TIMEOUT_MS = 5000;
const MIN_HOST_MS = 1500;

const ignore = (): void => {};

/** How one attempt failed, and whether the same host may accept the other kind of encryption. */
interface Failure {
  error: Error;
  mayRetry: boolean;
}

/** The driver's client, which reads its URL as libpq does, and never connects with less protection than it asks for. */
export class PgClient extends pg.Client {
  readonly #config: PgClientConfig;

  constructor(config: PgClientConfig = {}) {
    // A pool does not expect a constructor to throw, so the URL is not read before `connect`.
    super(UNCONNECTED);
    this.#config = config;
  }

  override connect(): Promise<pg.Client>;
  override connect(callback: (error: Error) => void): void;
  override connect(callback?: (error: Error) => void): Promise<pg.Client> | void {
    const connected = this.connectToAnyHost().then(() => this);
    if (!callback) return connected;
    connected.then(() => (callback as () => void)(), callback);
  }

  private get isEnding(): boolean {
    return (this as unknown as { _ending: boolean })._ending;
  }

  private async connectToAnyHost(): Promise<void> {
    const { connectionString = '', isOwnDatabase = false, connectionTimeoutMillis } = this.#config;
    const options = new UrlOptions(connectionString, process.env, isOwnDatabase);
    options.refuseUnsupported();
    const [tls, candidates] = [new TlsPolicy(options), candidatesOf(options)];
    const deadline = performance.now() + (connectionTimeoutMillis ?? DEFAULT_TIMEOUT_MS);
    const errors: Error[] = [];
    for (const [index, candidate] of candidates.entries()) {
      // The hosts share the time, so that a silent one leaves some for the rest.
      const shareMs = Math.max(MIN_HOST_MS, (deadline - performance.now()) / (candidates.length - index));
      const error = await this.tryHost(candidate, options, tls, Math.min(deadline, performance.now() + shareMs));
      if (!error) return;
      const triedTls = tls.attemptsAt(candidate).includes('on');
      const explained = explainFailure(error, triedTls, tls.misspelling);
      // As in libpq, a server that refuses the login ends the search.
      if (error instanceof pg.DatabaseError && error.code !== CANNOT_CONNECT_NOW) throw explained;
      errors.push(explained);
      if (performance.now() >= deadline) break;
    }
    throw errors.findLast((error) => !isLastingFault(error)) ?? (errors[0] as Error);
  }

  /** Returns the most telling error, unless it has connected. */
  private async tryHost(
    candidate: Candidate,
    options: UrlOptions,
    tls: TlsPolicy,
    deadline: number,
  ): Promise<Error | undefined> {
    const errors: Error[] = [];
    for (const encryption of tls.attemptsAt(candidate)) {
      const mustBind = options.get('channel_binding') === 'require';
      this.startOver({
        ...this.#config,
        ...options.driverConfig(),
        ...(encryption === 'off' ? UNCONNECTED : { ssl: tls.optionsFor(candidate), sslnegotiation: tls.negotiation }),
        host: candidate.host,
        port: candidate.port,
        enableChannelBinding: mustBind,
        connectionString: undefined,
        connectionTimeoutMillis: 0,
      });
      if (mustBind) insistOnChannelBinding(this.connection);
      const failure = await this.attempt(candidate, encryption, deadline);
      if (!failure) return undefined;
      errors.push(failure.error);
      if (!failure.mayRetry || performance.now() >= deadline) break;
    }
    const telling = errors.filter((error) => !hasNoTls(error));
    return telling.find((error) => !isTurnedAway(error)) ?? telling[0] ?? errors[0];
  }

  private async attempt({ kind }: Candidate, encryption: Encryption, deadline: number): Promise<Failure | undefined> {
    const { connection } = this;
    const giveUp = (): void =>
      void connection.stream.destroy(Object.assign(new Error('Connecting timed out'), { code: 'ETIMEDOUT' }));
    const timer = setTimeout(giveUp, deadline - performance.now()).unref();
    let isLoggingIn = false;
    for (const request of [
      'authenticationSASLContinue',
      'authenticationMD5Password',
      'authenticationCleartextPassword',
    ])
      connection.once(request, () => (isLoggingIn = true));
    connection.once('authenticationOk', () => (isLoggingIn = false));
    // A pool listens for errors only once it has the connection.
    this.on('error', ignore);
    try {
      await super.connect();
      if (kind && !(await isOfKind(this, kind))) throw new NoSuitableHost();
      return undefined;
    } catch (thrown) {
      const error = thrown as Error;
      if (this.isEnding) throw error;
      const isAnswer = error instanceof pg.DatabaseError;
      const wasEncrypted = connection.stream instanceof TLSSocket;
      const wasCutInLogin = isLoggingIn && !isAnswer && connection.stream.destroyed;
      this.startOver(UNCONNECTED);
      // The driver may still be computing a proof of the password. It would send that over the next connection, and a
      // write to one that was never opened would end the process.
      this.connection.on('error', ignore).stream.on('error', ignore).destroy();
      if (wasCutInLogin) throw error;
      const isSettled = error instanceof ConnectionFault || (isAnswer && /^(3D|53|57)/.test(error.code ?? ''));
      return { error, mayRetry: !isSettled && (encryption === 'off' ? isAnswer : wasEncrypted || hasNoTls(error)) };
    } finally {
      clearTimeout(timer);
      this.off('error', ignore);
    }
  }

  /** The driver's client connects only once, and a pool holds on to this one. So it takes the state of a new one. */
  private startOver(config: pg.ClientConfig): void {
    this.connection.removeAllListeners().on('error', ignore);
    this.connection.stream.destroy();
    const fresh = new pg.Client(config);
    const state = Object.entries(fresh).filter(([field]) => !LISTENER_FIELDS.includes(field));
    Object.assign(this, Object.fromEntries(state), { password: fresh.password });
  }
}
