import * as http from 'node:http';
import * as https from 'node:https';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { Inject, Injectable } from '@nestjs/common';
import { createLocalJWKSet, errors, type JSONWebKeySet, type JWTVerifyGetKey } from 'jose';
import { invalid, Problem } from '#protocol';
import { AddressRefused, checkUrlAddress, FairLimiter, guardedLookup, isAllowedAddress } from '#runtime';
import { literalAddressOf, logger, SETTINGS, type Settings } from '#runtime';
import type { IssuerEntity } from './issuer-store.js';

const FETCH_TIMEOUT_MS = 3000;
const MAX_BYTES = 64 * 1024;
/** The gap between two fetches for one issuer, however many unknown keys its JWTs name. */
const FETCH_GAP_MS = 2000;
const REFRESH_AFTER_MS = 5 * 60_000;
/** How long keys outlast an outage of their URL. */
const MAX_AGE_MS = 60 * 60_000;
const MAX_ISSUERS = 1000;
/** Many firewalls refuse a request that has no `User-Agent`. */
const HEADERS = { 'user-agent': 'Runfeed', accept: 'application/jwk-set+json, application/json' };

type Keys = ReturnType<typeof createLocalJWKSet>;

interface Entry {
  keys?: JWTVerifyGetKey;
  fetchedAt: number;
  triedAt: number;
  fault?: string;
  pending?: Promise<void>;
}

/** Holds the public keys of each issuer. They are kept by its revision, so two tenants never share one, whatever its `kid`. */
@Injectable()
export class KeySets {
  private readonly entries = new Map<string, Entry>();
  private readonly lookupFor: ReturnType<typeof guardedLookup>;
  private readonly allowedRanges: readonly string[];
  private readonly checks = new FairLimiter({ of: 'checks of key sets', capacity: 32, maxWaiting: 20 });

  constructor(@Inject(SETTINGS) settings: Settings) {
    this.allowedRanges = settings.RUNFEED_WEBHOOK_ALLOW_CIDRS;
    this.lookupFor = guardedLookup(this.allowedRanges);
  }

  /** Throws unless the URL serves a key set now. */
  async check(workspaceId: string, url: string): Promise<void> {
    checkUrlAddress('jwks_url', url, this.allowedRanges);
    const faultOfKeys = ({ jwks }: Keys): string | undefined =>
      jwks().keys.some(({ kty = '' }) => ['RSA', 'EC', 'OKP'].includes(kty))
        ? undefined
        : 'Its answer has no public key.';
    const fault = await this.checks.run(workspaceId, () =>
      this.fetch(workspaceId, new URL(url)).then(faultOfKeys, faultOf),
    );
    if (fault) throw invalid({ field: 'jwks_url', detail: `The issuer's keys cannot be fetched. ${fault}` });
  }

  of(issuer: IssuerEntity): JWTVerifyGetKey {
    const { jwks, jwks_url: url } = issuer.settings;
    const entry = this.entries.get(issuer.revision) ?? { fetchedAt: -Infinity, triedAt: -Infinity };
    // The map's order is then that of last use.
    this.entries.delete(issuer.revision);
    const [oldest = ''] = this.entries.set(issuer.revision, entry).keys();
    if (this.entries.size > MAX_ISSUERS) this.entries.delete(oldest);
    if (url === null) return (entry.keys ??= createLocalJWKSet(jwks as JSONWebKeySet));

    const ageMs = (): number => performance.now() - entry.fetchedAt;
    return async (header, token) => {
      if (entry.keys && ageMs() < MAX_AGE_MS) {
        if (ageMs() > REFRESH_AFTER_MS) void this.refresh(entry, issuer, url);
        try {
          return await entry.keys(header, token);
        } catch (error) {
          if (!(error instanceof errors.JWKSNoMatchingKey)) throw error;
        }
      }
      await this.refresh(entry, issuer, url);
      if (entry.keys && entry.fault === undefined) return entry.keys(header, token);
      throw new Problem('unavailable', `The keys of the issuer "${issuer.name}" cannot be fetched. ${entry.fault}`);
    };
  }

  /** Callers share one fetch, which waits for its turn, so that a key that was just rotated in is never refused. */
  private refresh(entry: Entry, issuer: IssuerEntity, url: string): Promise<void> {
    const fetchInTurn = async (): Promise<void> => {
      await sleep(Math.max(0, entry.triedAt + FETCH_GAP_MS - performance.now()));
      try {
        entry.keys = await this.fetch(issuer.workspace_id, new URL(url));
        [entry.fetchedAt, entry.fault] = [performance.now(), undefined];
      } catch (error) {
        const fault = faultOf(error);
        if (fault !== entry.fault)
          logger.warn(
            { workspace: issuer.workspace_id, issuer: issuer.name, fault },
            "An issuer's keys cannot be fetched",
          );
        entry.fault = fault;
      }
      [entry.triedAt, entry.pending] = [performance.now(), undefined];
    };
    return (entry.pending ??= fetchInTurn());
  }

  /** Follows the rules of webhooks: only allowed addresses, a deadline, and no redirect. */
  private async fetch(workspaceId: string, url: URL): Promise<Keys> {
    const literal = literalAddressOf(url);
    if (literal && !isAllowedAddress(literal, this.allowedRanges)) throw new AddressRefused();
    const options = {
      agent: false,
      headers: HEADERS,
      lookup: this.lookupFor(workspaceId),
      signal: AbortSignal.timeout(FETCH_TIMEOUT_MS),
    };
    const response = await new Promise<http.IncomingMessage>((resolve, reject) =>
      (url.protocol === 'https:' ? https : http).get(url, options, resolve).on('error', reject),
    );
    if (response.statusCode === 200) return keysIn(await json(bounded(response)));
    response.destroy();
    throw new WrongAnswer(`Its URL answered ${response.statusCode}.`);
  }
}

class WrongAnswer extends Error {}

function keysIn(answer: unknown): Keys {
  if (typeof answer === 'object' && answer !== null && 'jwks_uri' in answer)
    throw new WrongAnswer("Its answer is the provider's metadata. Use the jwks_uri that is in it.");
  return createLocalJWKSet(answer as JSONWebKeySet);
}

async function* bounded(body: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let bytes = 0;
  for await (const chunk of body) {
    if ((bytes += chunk.length) > MAX_BYTES)
      throw new WrongAnswer(`Its answer is larger than ${MAX_BYTES / 1024} KiB.`);
    yield chunk;
  }
}

/** Anyone can cause this message, so it never quotes the URL or its answer. */
function faultOf(error: unknown): string {
  if (error instanceof WrongAnswer || error instanceof AddressRefused) return error.message;
  if (error instanceof SyntaxError || error instanceof errors.JWKSInvalid) return 'Its answer is not a JWKS.';
  return `Its URL does not answer (${(error as NodeJS.ErrnoException).code}).`;
}
