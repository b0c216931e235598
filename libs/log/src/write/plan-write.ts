import { hash } from 'node:crypto';
import {
  actorOf,
  eventTooLarge,
  LIMITS,
  Problem,
  RawJson,
  runToEnd,
  type Draft,
  type Pausable,
  type Writer,
} from '#protocol';
import { rowOf, type Claim } from './append.js';

export function isTooLarge({ body }: Draft): boolean {
  return body.length * 3 > LIMITS.eventBytes && Buffer.byteLength(body) > LIMITS.eventBytes;
}

/** Makes the drafts and claims of one request. Every entry point uses it. */
export function* planWrite<T extends Item>(
  { principal, requestKey }: Writer & { requestKey?: string },
  input: T | T[],
  toDraft: (item: T) => Draft,
): Pausable<ClaimPlan & { drafts: Draft[] }> {
  const isBatch = Array.isArray(input);
  const items = isBatch ? input : [input];
  const { distinct, draftIndexOf, claims } = yield* planClaims(actorOf(principal), items, requestKey);
  const drafts: Draft[] = [];
  for (const index of distinct) {
    const draft = toDraft(items[index] as T);
    if (isTooLarge(draft)) throw eventTooLarge(isBatch ? index : undefined);
    draft.row = rowOf(draft);
    drafts.push(draft);
    yield;
  }
  return { distinct, draftIndexOf, claims, drafts };
}

/** A part is at most as large as a batch, and its drafts take a bounded amount of memory. */
const PART = { drafts: LIMITS.batchItems, characters: 1024 * 1024 };

/**
 * Takes the next part of `items`, and makes its drafts and claims. A claim here has no fingerprint, so whatever comes
 * again under its key is a repeat, and never a conflict.
 */
export function* planPart<T>(
  { principal }: Writer,
  items: Iterator<[key: string, item: T]>,
  toDraft: (item: T) => Draft,
): Pausable<{ drafts: Draft[]; claims: Claim[] }> {
  const actor = actorOf(principal);
  const [drafts, claims]: [Draft[], Claim[]] = [[], []];
  for (let characters = 0; drafts.length < PART.drafts && characters < PART.characters;) {
    const next = items.next();
    if (next.done) break;
    const [key, item] = next.value;
    const draft = toDraft(item);
    if (isTooLarge(draft)) throw eventTooLarge(undefined);
    draft.row = rowOf(draft);
    characters += draft.body.length;
    claims.push({ draft: drafts.push(draft) - 1, claim: digest(`${actor}\0once\0${key}`), fingerprint: '' });
    yield;
  }
  return { drafts, claims };
}

export function claimsOf({ principal, requestKey }: Writer & { requestKey?: string }, item: Item): string[] {
  return runToEnd(planClaims(actorOf(principal), [item], requestKey)).claims.map(({ claim }) => claim);
}

export interface Item {
  idempotency_key?: string | null;
}

interface ClaimPlan {
  /** The items to write, by index. An item that repeats an earlier one of the same batch is left out. */
  distinct: number[];
  /** For each item, its place in `distinct`. */
  draftIndexOf: number[];
  claims: Claim[];
}

/** Returns 132 bits of the text's SHA-256. */
const digest = (text: string): string => hash('sha256', text, 'base64url').slice(0, 22);

/** Hashes an item's content. The order of fields does not matter, and a null field counts as absent. */
export function fingerprintOf(item: Item): string {
  const canonical = (_key: string, value: unknown): unknown => {
    if (value instanceof RawJson) return value.text;
    if (typeof value !== 'object' || value === null || Array.isArray(value)) return value ?? undefined;
    return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
  };
  // A retry is often made in another span or at another time, and is the same write all the same.
  return digest(JSON.stringify({ ...item, traceparent: undefined, sent_at: undefined }, canonical));
}

export function idempotencyConflict(index?: number): Problem {
  const detail = 'This idempotency key was used for other content in the last 24 hours. Use a new key for a new write.';
  return new Problem('idempotency_conflict', detail, { index });
}

/** A request's key makes a claim for each item, with the fingerprint of the whole request, so any change conflicts. */
function* planClaims(actor: string, items: Item[], requestKey: string | undefined): Pausable<ClaimPlan> {
  const plan: ClaimPlan = { distinct: [], draftIndexOf: [], claims: [] };
  const byKey = new Map<string, Claim>();
  const fingerprints: string[] = [];
  for (const [index, item] of items.entries()) {
    const key = item.idempotency_key;
    const fingerprint = key || requestKey !== undefined ? fingerprintOf(item) : '';
    fingerprints.push(fingerprint);
    const earlier = key ? byKey.get(key) : undefined;
    if (earlier && earlier.fingerprint !== fingerprint) throw idempotencyConflict(index);
    const draft = earlier?.draft ?? plan.distinct.push(index) - 1;
    plan.draftIndexOf.push(draft);
    if (key && !earlier) {
      const claim = { draft, claim: digest(`${actor}\0item\0${key}`), fingerprint };
      byKey.set(key, claim);
      plan.claims.push(claim);
    }
    yield;
  }
  if (requestKey !== undefined) {
    const fingerprint = digest(fingerprints.join());
    for (const draft of plan.distinct.keys()) {
      plan.claims.push({ draft, claim: digest(`${actor}\0${draft}\0${requestKey}`), fingerprint });
    }
  }
  return plan;
}
