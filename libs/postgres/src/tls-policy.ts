import { existsSync, readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { checkServerIdentity, createSecureContext, type ConnectionOptions } from 'node:tls';
import { ConnectionFault } from './connection-faults.js';
import type { Address, UrlOptions } from './url-options.js';

export type Encryption = 'off' | 'on';

/** What each `sslmode` tries on one host, in order. `no-verify` is the driver's own. */
const ATTEMPTS = new Map<string, Encryption[]>([
  ['disable', ['off']],
  ['allow', ['off', 'on']],
  ['prefer', ['on', 'off']],
  ['no-verify', ['on']],
  ['require', ['on']],
  ['verify-ca', ['on']],
  ['verify-full', ['on']],
]);

const MODE_OF_SSL = new Map([
  ['0', 'disable'],
  ['false', 'disable'],
  ['no-verify', 'no-verify'],
  ['require', 'require'],
]);

/** Wherever a URL asks for TLS without libpq's `sslmode`, the driver has always verified the server in full. */
function modeOf(options: UrlOptions): string {
  const [given, ssl] = [options.inUrl('sslmode'), options.inUrl('ssl')];
  const hasDriversMeaning = (options.inUrl('uselibpqcompat') ?? 'true') !== 'true';
  if (given) return hasDriversMeaning && !['disable', 'no-verify'].includes(given) ? 'verify-full' : given;
  if (['sslrootcert', 'sslcert', 'sslkey'].some((name) => options.inUrl(name))) return 'verify-full';
  if (ssl) return MODE_OF_SSL.get(ssl) ?? 'verify-full';
  const isImplied = options.get('sslrootcert') === 'system' || options.get('sslnegotiation') === 'direct';
  return options.get('sslmode') ?? (isImplied ? 'verify-full' : 'prefer');
}

/** How a connection is encrypted, and what it demands of the server's certificate. */
export class TlsPolicy {
  readonly negotiation: 'postgres' | 'direct';
  /** A misspelt mode counts as the strictest, and is named only if that fails. */
  readonly misspelling?: string;
  private readonly mode: string;

  constructor(private readonly options: UrlOptions) {
    const mode = modeOf(options);
    this.mode = ATTEMPTS.has(mode) ? mode : 'verify-full';
    if (this.mode !== mode)
      this.misspelling = `Its ${options.nameOf('sslmode')} is none of disable, allow, prefer, require, verify-ca and verify-full.`;

    const negotiation = options.get('sslnegotiation') ?? 'postgres';
    if (negotiation !== 'postgres' && (negotiation !== 'direct' || this.mode === 'disable'))
      throw new ConnectionFault(`Its ${options.nameOf('sslnegotiation')} must be postgres, or direct with TLS.`);
    this.negotiation = negotiation;
    if (options.inUrl('sslrootcert') === 'system' && this.mode !== 'verify-full')
      throw new ConnectionFault('With sslrootcert=system, sslmode must be verify-full or absent.');
  }

  attemptsAt({ host }: Address): Encryption[] {
    if (host.startsWith('/')) return ['off'];
    return this.negotiation === 'direct' ? ['on'] : (ATTEMPTS.get(this.mode) ?? []);
  }

  /** The files are read for each connection, so that a renewed certificate needs no restart. */
  optionsFor({ name }: Address): ConnectionOptions {
    const { mode, options } = this;
    const verifies = mode.startsWith('verify-');
    const ca = options.get('sslrootcert') === 'system' ? undefined : this.read('sslrootcert', verifies);
    if (mode === 'verify-ca' && !ca)
      throw new ConnectionFault('sslmode=verify-ca needs a file in sslrootcert. For a public CA, use verify-full.');
    const sendsCertificate = options.get('sslcertmode') !== 'disable';
    const context = {
      ca,
      cert: sendsCertificate ? this.read('sslcert') : undefined,
      key: sendsCertificate ? this.read('sslkey') : undefined,
      passphrase: options.get('sslpassword'),
      // Node's own minimum is never lowered.
      minVersion:
        options.get('ssl_min_protocol_version')?.toLowerCase() === 'tlsv1.3' ? ('TLSv1.3' as const) : undefined,
    };
    if (context.cert ?? context.key) checkKeyPair(context);
    return {
      ...context,
      servername: isIP(name) ? undefined : name,
      // A mode that may fall back to plain text gains nothing from refusing a certificate.
      rejectUnauthorized: verifies || (mode === 'require' && ca !== undefined),
      checkServerIdentity: (_host, cert) => (mode === 'verify-full' ? checkServerIdentity(name, cert) : undefined),
    };
  }

  /** As in libpq, a variable may name a file that does not exist, unless the mode depends on it. */
  private read(option: string, isNeeded = false): string | undefined {
    const path = this.options.get(option);
    if (path === undefined || !(isNeeded || this.options.inUrl(option) || existsSync(path))) return undefined;
    try {
      return readFileSync(path, 'utf8');
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      throw new ConnectionFault(`The file that ${this.options.nameOf(option)} names cannot be read (${code}).`);
    }
  }
}

function checkKeyPair(context: ConnectionOptions): void {
  try {
    createSecureContext(context);
  } catch {
    throw new ConnectionFault(
      'sslcert and sslkey must be a matching pair in PEM, with sslpassword if the key has one.',
    );
  }
}
