import type pg from 'pg';
import { splitServerUrl, type Environment } from '#runtime';
import { ConnectionFault } from './connection-faults.js';

/** The driver has always applied these variables to every URL. */
const GENERAL_VARIABLES = {
  host: 'PGHOST',
  port: 'PGPORT',
  sslmode: 'PGSSLMODE',
  sslnegotiation: 'PGSSLNEGOTIATION',
  channel_binding: 'PGCHANNELBINDING',
};

/** These describe Runfeed's own database, and some name its credentials, so no other URL gets them. */
const OWN_VARIABLES = {
  sslrootcert: 'PGSSLROOTCERT',
  sslcert: 'PGSSLCERT',
  sslkey: 'PGSSLKEY',
  sslcertmode: 'PGSSLCERTMODE',
  sslcrl: 'PGSSLCRL',
  sslcrldir: 'PGSSLCRLDIR',
  ssl_min_protocol_version: 'PGSSLMINPROTOCOLVERSION',
  target_session_attrs: 'PGTARGETSESSIONATTRS',
};

/** With these options psql refuses some servers, but the driver would silently ignore them. */
const UNENFORCEABLE: Record<string, (value: string) => boolean> = {
  require_auth: () => true,
  requirepeer: () => true,
  sslcrl: () => true,
  sslcrldir: () => true,
  gssencmode: (value) => value === 'require',
  sslcertmode: (value) => value === 'require',
  channel_binding: (value) => !['require', 'prefer', 'disable'].includes(value),
};

const DRIVER_OPTIONS = [
  'user',
  'password',
  'options',
  'application_name',
  'fallback_application_name',
  'client_encoding',
  'statement_timeout',
  'lock_timeout',
  'idle_in_transaction_session_timeout',
  'query_timeout',
];

export interface Address {
  /** What to connect to: a name, an IP address, or the folder of a socket. */
  host: string;
  port: number;
  /** What the certificate must name. */
  name: string;
}

/** As in the driver, a "%" that begins no escape stands for itself. */
function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text.replace(/%[0-7]\d/g, decodeURIComponent);
  }
}

/** A connection's options under libpq's names. The URL's query comes first, then its other parts, then variables. */
export class UrlOptions {
  // These fields are private at run time too, so that printing the object shows no password.
  readonly #inUrl: Map<string, string>;
  readonly #variables: Record<string, string>;
  readonly #env: Environment;

  constructor(url: string, env: Environment, isOwnDatabase: boolean) {
    const { user, password, hosts, path, query } = splitServerUrl(url);
    const host = hosts.map((address) => address.host).join();
    const port = hosts.some((address) => address.port) ? hosts.map((address) => address.port).join() : '';
    const parts = Object.entries({ user, password, host, port }).map(([name, text]) => [name, decode(text)] as const);
    // The path alone outranks the query, because the driver never read `dbname`.
    const all = [...parts, ...new URLSearchParams(query), ['dbname', decode(path)] as const];
    this.#inUrl = new Map(all.filter(([, value]) => value !== ''));
    this.#variables = isOwnDatabase ? { ...GENERAL_VARIABLES, ...OWN_VARIABLES } : GENERAL_VARIABLES;
    this.#env = env;
  }

  inUrl(name: string): string | undefined {
    return this.#inUrl.get(name);
  }

  get(name: string): string | undefined {
    return this.inUrl(name) ?? (this.#env[this.#variables[name] ?? ''] || undefined);
  }

  /** The name under which the user gave an option, for a message. */
  nameOf(name: string): string {
    return this.inUrl(name) === undefined && this.get(name) !== undefined ? (this.#variables[name] ?? name) : name;
  }

  refuseUnsupported(): void {
    for (const [name, isUnenforceable] of Object.entries(UNENFORCEABLE)) {
      const value = this.get(name);
      if (value !== undefined && isUnenforceable(value))
        throw new ConnectionFault(`Runfeed cannot enforce its value of ${this.nameOf(name)}. Remove the option.`);
    }
    if (this.inUrl('service') && !this.get('host'))
      throw new ConnectionFault('Runfeed reads no service file. Replace the option service with what it stands for.');
  }

  /** What the driver needs besides an address and TLS. It has defaults and variables for whatever is absent. */
  driverConfig(): pg.ClientConfig {
    const given = [...this.#inUrl].filter(([name]) => DRIVER_OPTIONS.includes(name));
    return { ...Object.fromEntries(given), database: this.inUrl('dbname') };
  }

  addresses(): Address[] {
    const [names = [], numeric = [], ports = []] = ['host', 'hostaddr', 'port'].map((key) => this.get(key)?.split(','));
    const count = Math.max(names.length, numeric.length, 1);
    if (ports.length > 1 && ports.length !== count)
      throw new ConnectionFault(`It has ${ports.length} ports for ${count} hosts. Give one for all, or one for each.`);
    return Array.from({ length: count }, (_, index) => {
      const port = Number(ports[ports.length > 1 ? index : 0] || 5432);
      if (!Number.isInteger(port) || port < 1 || port > 65_535)
        throw new ConnectionFault(`Its ${this.nameOf('port')} is not a number from 1 to 65535.`);
      const host = numeric[index] || names[index] || 'localhost';
      return { host, port, name: names[index] || host };
    });
  }
}
