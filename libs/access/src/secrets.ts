import { hash, randomBytes } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import type { FastifyRequest } from 'fastify';
import { Problem, type Principal } from '#protocol';
import { SESSION_HEADER, sessionOf } from './session-cookie.js';

/** The prefix lets secret scanners, and people, tell what a leaked string is. */
export function newSecret(prefix: 'rfk' | 'rft' | 'rfs' = 'rfk', bytes: Buffer = randomBytes(32)): string {
  return `${prefix}_${bytes.toString('base64url')}`;
}

/** Secrets are long and random, so a slow hash would add nothing. */
export function hashSecret(secret: string): string {
  return hash('sha256', secret, 'hex');
}

const JWT = /^eyJ[\w-]+\.[\w-]+\.[\w-]*$/;

/**
 * Gives what a request presents: a secret, or else a JWT, a space, and the workspace in which it is to be checked. No
 * secret holds a space, so neither can pass for the other.
 */
export function credentialOf({ headers, query }: FastifyRequest, secret = secretOf(headers)): string {
  if (!JWT.test(secret)) return secret.includes(' ') ? '' : secret;
  const { workspace } = query as { workspace?: unknown };
  return `${secret} ${typeof workspace === 'string' ? workspace : ''}`;
}

export function keyIdOf({ workspaceId, name }: Pick<Principal, 'workspaceId' | 'name'>): string {
  return `${workspaceId}/${name}`;
}

/** No secret holds white space, and none that Runfeed makes begins with a quote. The messages never quote a header. */
function secretOf(headers: IncomingHttpHeaders): string {
  const { authorization } = headers;
  const apiKey = headers['x-api-key'];
  if (typeof apiKey === 'string' && apiKey !== '') return checked(apiKey, 'X-API-Key');
  if (!authorization) {
    const session = sessionOf(headers);
    if (session) return session;
    if (SESSION_HEADER in headers) throw refuse('This browser has no session. Sign in to the console again.');
    const lookalike = Object.keys(headers).find((name) => /^(x[-_]?)?api[-_]?(key|token)$|^authorisation$/.test(name));
    const cause =
      lookalike === 'x-api-key' ? 'X-API-Key is empty. ' : lookalike ? `The header ${lookalike} is not read. ` : '';
    throw refuse(`${cause}Send a key in the header X-API-Key, or as "Authorization: Bearer <key>".`);
  }
  const bearer = /^Bearer(?: +(.*))?$/i.exec(authorization);
  if (!bearer) throw refuse('The header Authorization must begin with "Bearer ", followed by the key.');
  if (!bearer[1]) throw refuse('The header Authorization has no key after "Bearer".');
  return checked(bearer[1], 'Authorization');
}

const refuse = (detail: string): Problem => new Problem('unauthorized', detail);

function checked(secret: string, header: string): string {
  if (/^Bearer /i.test(secret)) throw refuse(`The header ${header} has a "Bearer" too many. Leave it out.`);
  if (/^["'<]rf[kt]_/.test(secret)) throw refuse(`The key in ${header} is in quotes or brackets. Send it bare.`);
  if (/^(undefined|null|\$\{?\w{1,28}\}?)$/.test(secret))
    throw refuse(`The header ${header} holds an unset variable in place of a key.`);
  if (/\s/.test(secret)) throw refuse(`The key in ${header} holds a space. Send one key, once.`);
  return secret;
}
