import { claimAt, groupsAt, UnreadableGroups, type Claims, type Identity } from '#access';
import { fields } from '#protocol';
import { SignInFailure } from './failure.js';

export interface Person extends Identity {
  groups: string[];
}

/** Gives the first of these claims that any source has as text. */
function textOf(sources: Claims[], ...names: string[]): string | undefined {
  return names.flatMap((name) => sources.flatMap((source) => fields.name.safeParse(source[name]).data ?? []))[0];
}

function groupsOf(sources: Claims[], claim: string, who: string): string[] {
  try {
    // Groups that the ID token leaves out are no overage if the user info has them.
    const listing = sources.filter((source) => claimAt(source, claim) !== undefined);
    return (listing.length > 0 ? listing : sources).flatMap((source) => groupsAt(source, claim));
  } catch (error) {
    if (!(error instanceof UnreadableGroups)) throw error;
    throw new SignInFailure(
      error.isOverage ? 'overage' : 'provider',
      `The groups of ${who} are unknown: ${error.message}`,
    );
  }
}

/** `sources` are the claims of the ID token, and the user info if it was read. */
export function personOf({ iss, sub }: { iss: string; sub: string }, sources: Claims[], groupsClaim: string): Person {
  // Anyone can type an address into a profile, so it counts only if the same reply says that it is verified.
  const verifying = sources.filter(({ email_verified }) => email_verified === true || email_verified === 'true');
  const verifiedEmail = textOf(verifying, 'email')?.toLowerCase();
  const email = verifiedEmail ?? textOf(sources, 'email', 'preferred_username', 'upn');
  const groups = groupsClaim === 'email' ? [verifiedEmail ?? []].flat() : groupsOf(sources, groupsClaim, email ?? sub);
  return { issuer: iss, sub, verifiedEmail, displayName: textOf(sources, 'name'), email, groups };
}
