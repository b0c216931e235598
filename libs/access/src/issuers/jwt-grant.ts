// Decides what a JWT may see and do, from its verified claims and its issuer's settings.
import { fields, LIMITS, Problem, type Grant, type IssuerSettings } from '#protocol';
import { claimAt, groupsAt, nameOf, UnreadableGroups, type Claims } from '../claims.js';
import { MAX_JWT_DAYS, type IssuerEntity } from './issuer-store.js';

const DAY_SECONDS = 86_400;
/** The issuer's clock may be this much ahead. The expiry gets no such leeway. */
export const SKEW_SECONDS = 30;

export const refuseJwt = (why: string): Problem => new Problem('unauthorized', `The JWT is not accepted: ${why}`);

export const isForAudience = (claims: Claims, { audience, audience_claim }: IssuerSettings): boolean =>
  [claimAt(claims, audience_claim)].flat().some((value) => nameOf(value) === audience);

/** Where one prefix begins with the other, a name that has both belongs to the longer one. */
const fallsUnder = (name: string, prefix: string, ownPrefix: string): boolean =>
  prefix.length > ownPrefix.length && name.startsWith(prefix);

function subjectOf(claims: Claims, { subject_claim, subject_prefix, groups_prefix }: IssuerSettings): string {
  const own = nameOf(claimAt(claims, subject_claim));
  const subject = own && fields.subject.safeParse(subject_prefix + own).data;
  if (!subject) {
    const length = `of at most ${LIMITS.nameCharacters} characters with its prefix`;
    throw refuseJwt(`"${subject_claim}" must be text or a whole number, ${length}.`);
  }
  if (fallsUnder(subject, groups_prefix, subject_prefix))
    throw refuseJwt(`its "${subject_claim}" begins with the issuer's groups_prefix, and would stand for a group.`);
  return subject;
}

/** A group that could not be in an event's `visible_to` would give nothing, so it is left out. */
function groupsOf(claims: Claims, { groups_claim, groups_prefix, subject_prefix }: IssuerSettings): string[] {
  if (groups_claim === null) return [];
  const isUser = (group: string): boolean =>
    fallsUnder(group, subject_prefix, '') || fallsUnder(groups_prefix + group, subject_prefix, groups_prefix);
  try {
    const listed = [...new Set(groupsAt(claims, groups_claim))].filter((group) => !isUser(group));
    const groups = listed.flatMap((group) => fields.subject.safeParse(groups_prefix + group).data ?? []);
    if (groups.length <= LIMITS.groupsPerToken) return groups;
    throw refuseJwt(`"${groups_claim}" must list at most ${LIMITS.groupsPerToken} names.`);
  } catch (error) {
    throw error instanceof UnreadableGroups ? refuseJwt(error.message) : error;
  }
}

function issuedAtOf({ iat, exp = 0 }: { iat?: number; exp?: number }, now: number): number {
  if (exp <= now) throw refuseJwt('it has expired.');
  // A sign-out ends the JWTs that were made before it, so one that does not say when is taken to be as old as it may be.
  if (iat === undefined && exp > now + DAY_SECONDS) throw refuseJwt('with no "iat", it must expire within a day.');
  const issuedAt = iat ?? exp - DAY_SECONDS;
  if (issuedAt > now + SKEW_SECONDS) throw refuseJwt('its "iat" lies in the future.');
  if (issuedAt < now - MAX_JWT_DAYS * DAY_SECONDS) throw refuseJwt(`it is over ${MAX_JWT_DAYS} days old.`);
  return issuedAt;
}

/** `now` is in seconds. */
export function grantOfClaims({ workspace_id, revision, settings }: IssuerEntity, claims: Claims, now: number): Grant {
  const { audience_claim, can, filter, allow_key_names } = settings;
  if (!isForAudience(claims, settings)) {
    const isMissing = claimAt(claims, audience_claim) === undefined;
    const hint = isMissing ? " If it names the application in another claim, set the issuer's audience_claim." : '';
    throw refuseJwt(`its "${audience_claim}" ${isMissing ? 'is missing' : "is not the issuer's audience"}.${hint}`);
  }
  const [subject, groups] = [subjectOf(claims, settings), groupsOf(claims, settings)];
  return {
    workspaceId: workspace_id,
    subject,
    groups: groups.length > 0 ? groups : undefined,
    can: can.length > 0 ? can : undefined,
    filter,
    jwt: { revision, issuedAt: issuedAtOf(claims, now), allowsKeyNames: allow_key_names },
  };
}
