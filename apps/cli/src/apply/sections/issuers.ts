import { createPublicKey } from 'node:crypto';
import { issuerSettingsOf, type Issuer, type IssuerInput } from '#protocol';
import type { Entry } from '../entries.js';
import { standardSection } from './standard.js';

function checkKeySet({ spec, at }: Entry<IssuerInput>): void {
  spec.jwks?.keys.forEach((key, index) => {
    try {
      createPublicKey({ key, format: 'jwk' });
    } catch {
      at.child('jwks').child('keys').child(String(index)).mistake('Is not a whole public key.');
    }
  });
}

export const issuers = standardSection<IssuerInput, Issuer>('issuers', {
  withDefaults: issuerSettingsOf,

  async check(target, entry, current) {
    const { spec, at } = entry;
    checkKeySet(entry);
    if (!target.needsScopes(at, spec.can?.length ? ['tokens', 'read', 'write'] : ['tokens', 'read'])) return;
    const { jwks_url } = spec;
    if (jwks_url && jwks_url !== current?.jwks_url) await at.check(() => target.manage.issuers.check({ jwks_url }));
  },
});
