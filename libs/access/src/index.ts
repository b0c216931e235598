import { Global, Module } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import type { Table } from '#postgres';
import { Authenticator } from './authenticator.js';
import { DirectRoutes } from './direct-routes.js';
import { FirstOperator } from './first-operator.js';
import { KeyGuard } from './guard.js';
import { expireSignOuts } from './issuers/issuer-store.js';
import { IssuersController } from './issuers/issuers.controller.js';
import { JwtVerifier } from './issuers/jwt-verifier.js';
import { KeySets } from './issuers/key-sets.js';
import { KeyChecker } from './key-checker.js';
import { KeyUses } from './key-uses.js';
import { KeyWatcher } from './key-watcher.js';
import { KeysController } from './keys.controller.js';
import { erasePerson } from './people/people.js';
import { expireEditClaims } from './resources/claims.js';
import { Edits } from './resources/edits.js';
import { Workspaces } from './resources/workspaces.js';
import { expireTokens, TokensController } from './tokens.js';
import { Vault } from './vault.js';
import { WorkspacesController } from './workspaces.controller.js';

export { Authenticator } from './authenticator.js';
export { claimAt, groupsAt, parseClaims, UnreadableGroups, type Claims } from './claims.js';
export {
  Caller,
  DirectWriteRoute,
  Workspace,
  traceparentOf,
  WriteRateGuard,
  WriteRoute,
  Writing,
  type Scope,
} from './decorators.js';
export { Direct } from './direct-routes.js';
export { authorize, callerOf, Needs, Requires } from './guard.js';
export { KeyChecker, readPrincipal, type KeyCheck } from './key-checker.js';
export { actorSql, keyFaultSql, readerSql } from './key-sql.js';
export { KeyWatcher } from './key-watcher.js';
export { countKeysSql, createKey, REVOKE_ALL_KEYS } from './keys.js';
export { absentPeopleSql, announceLapse, forgetLapse, lapsePerson, type AbsentPerson } from './people/lapse-store.js';
export { endSessions, isPerson, type Holding } from './people/people.js';
export { confirmPerson, nameIn, readRole, type Identity, type PersonRow } from './people/person-store.js';
export { endSession, startSession } from './people/session-store.js';
export { Edits, NOT_STORED, Overtaken, type Edited, type GuardedEdit, type Store } from './resources/edits.js';
export { checkPreconditions } from './resources/preconditions.js';
export { Serves, type Called, type Invocation } from './resources/serves.js';
export { Manages, TableController, type Effects, type Saving } from './resources/table-controller.js';
export { Workspaces } from './resources/workspaces.js';
export { credentialOf, hashSecret, keyIdOf, newSecret } from './secrets.js';
export { cookieName, isFromConsole, isSecureConsole, readCookie, sessionOf } from './session-cookie.js';
export { ADD_MISSING_KEY, secretsCheck, StoredSecrets } from './stored-secrets.js';
export { revokeTokens } from './tokens.js';
export { SET_ENCRYPTION_KEY, UnreadableSecret, Vault } from './vault.js';

const checks = [Authenticator, KeyChecker, KeyGuard, KeySets, KeyWatcher];

/** Checks keys, and puts the guard on every route of the process. */
@Global()
@Module({
  providers: [...checks, JwtVerifier, KeyUses, { provide: APP_GUARD, useExisting: KeyGuard }],
  exports: checks,
})
export class AccessModule {}

@Global()
@Module({
  imports: [AccessModule],
  controllers: [KeysController, WorkspacesController, TokensController, IssuersController],
  providers: [DirectRoutes, FirstOperator, Workspaces, Edits, Vault],
  exports: [Workspaces, Edits, Vault],
})
export class AccessCoreModule {}

@Global()
@Module({ providers: [Vault], exports: [Vault] })
export class AccessWorkerModule {
  static readonly tables: Table[] = [
    { name: 'key_secrets', expire: expireTokens, expiredAs: 'tokens' },
    { name: 'keys', erase: erasePerson },
    { name: 'issuers' },
    { name: 'edit_claims', expire: expireEditClaims, expiredAs: 'claims' },
    { name: 'sign_outs', expire: expireSignOuts },
  ];
}
