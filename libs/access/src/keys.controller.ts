import { Body, Controller, Delete, Get, Param, Patch, Post, Query } from '@nestjs/common';
import { IsNull, MoreThan, Not } from 'typeorm';
import { HeadLocks } from '#log';
import { Database } from '#postgres';
import {
  checkReply,
  DEFAULT_GRACE_SECONDS,
  fields,
  hasRole,
  hasScope,
  invalid,
  keyChangeInput,
  keyCheckInput,
  keyInput,
  keyReply,
  keyRotationInput,
  keysQuery,
  keysReply,
  keyWithSecretReply,
  meReply,
  Problem,
  requireScopes,
  scopeOf,
  SCOPES,
  SYSTEM_WORKSPACE,
  workspaceQuery,
} from '#protocol';
import type {
  Check,
  Key,
  KeyChangeInput,
  KeyCheckInput,
  KeyInput,
  KeyList,
  KeyRotationInput,
  KeysQuery,
  KeyWithSecret,
  Me,
  Principal,
  WorkspaceQuery,
} from '#protocol';
import { Answers, readPage } from '#runtime';
import { Caller, Workspace, type Scope } from './decorators.js';
import { Needs, Requires } from './guard.js';
import { KeyWatcher } from './key-watcher.js';
import { changeKey, createKey, isCurrentSecret, KeyEntity, revokeKey, rotateKey, type KeyChange } from './keys.js';
import { endSessions, isPerson } from './people/people.js';
import { hashSecret, keyIdOf, newSecret } from './secrets.js';
import { Workspaces } from './workspaces.js';

const shownNamesOf = (key: KeyEntity | null): Pick<Key, 'display_name' | 'email'> => ({
  display_name: key?.display_name ?? undefined,
  email: key?.email ?? undefined,
});

function present(key: KeyEntity): Key {
  return {
    name: key.name,
    role: key.role,
    workspace_id: key.workspace_id,
    read_only: key.read_only,
    scopes: key.scopes ?? undefined,
    created_at: key.created_at.toISOString(),
    expires_at: key.expires_at?.toISOString() ?? null,
    revoked_at: key.revoked_at?.toISOString() ?? null,
    last_used_at: key.used_at?.toISOString() ?? null,
    ...shownNamesOf(key),
    confirmed_at: key.confirmed_at?.toISOString(),
    lapses_at: key.lapses_at?.toISOString(),
  };
}

const keyNotFound = (): Problem => new Problem('not_found', 'This workspace has no such key in use. Check its name.');

function changeOf({ by, workspaceId }: Scope, name: string): KeyChange {
  if (isPerson(name))
    throw new Problem('invalid_state', 'A person has no secret, and their rights come from RUNFEED_OIDC_ROLES.');
  if (!fields.slug.safeParse(name).success) throw keyNotFound();
  return { by, workspaceId, name };
}

const secretTaken = (): Problem => new Problem('already_exists', 'That secret is in use, or once was. Choose another.');

function checkLimits(by: Principal, { scopes, expires_at }: KeyChangeInput): void {
  if (scopes !== undefined) requireScopes(by, scopes ?? SCOPES, 'No key can give more than it has. This');
  if (expires_at && Date.parse(expires_at) <= Date.now()) {
    throw invalid({ field: 'expires_at', detail: 'Lies in the past. Send a later time, or leave it out.' });
  }
}

function checkNewKey(by: Principal, workspaceId: string, { role, scopes = null, expires_at }: KeyInput): void {
  if (!hasRole(by, role)) throw new Problem('forbidden', 'No key can create a higher role than its own.');
  if ((role === 'operator') !== (workspaceId === SYSTEM_WORKSPACE)) {
    throw invalid({
      field: 'role',
      detail: `Operator keys, and no others, are made with ?workspace=${SYSTEM_WORKSPACE}.`,
    });
  }
  checkLimits(by, { scopes, expires_at });
}

@Controller('v1')
@Requires('admin')
export class KeysController {
  constructor(
    private readonly database: Database,
    private readonly headLocks: HeadLocks,
    private readonly workspaces: Workspaces,
    private readonly watcher: KeyWatcher,
  ) {}

  @Post('keys')
  @Answers(201, 'Create a key', keyWithSecretReply, 'The key, with its secret.')
  async create(@Workspace() scope: Scope, @Body({ schema: keyInput }) input: KeyInput): Promise<KeyWithSecret> {
    const { by, workspaceId } = scope;
    checkNewKey(by, workspaceId, input);
    const [{ name }, secret] = [input, input.secret ?? newSecret()];
    const created = await createKey(this.headLocks.for(workspaceId), { ...scope, name }, input, hashSecret(secret));
    if (created?.version) this.watcher.announce({ keyIds: [keyIdOf({ workspaceId, name })] });
    if (created) return { ...present(created), secret };
    await this.workspaces.get(workspaceId);
    if (!(await this.find(workspaceId, name))) throw secretTaken();
    throw new Problem('already_exists', `The name "${name}" is taken, also if its key is revoked. Choose another.`);
  }

  @Post('keys/check')
  @Answers(200, "Compare a secret with a key's current one", checkReply, 'Nothing is saved.')
  async check(
    @Workspace() { workspaceId }: Scope,
    @Body({ schema: keyCheckInput }) input: KeyCheckInput,
  ): Promise<Check> {
    const isCurrent = await isCurrentSecret(
      this.database.for(workspaceId),
      workspaceId,
      input.name,
      hashSecret(input.secret),
    );
    if (isCurrent === false) throw secretTaken();
    return { changed: isCurrent ? [] : ['secret'] };
  }

  @Get('keys')
  @Answers(200, 'List keys, revoked ones too', keysReply, 'A page of keys, by name.')
  async list(@Workspace(keysQuery) { workspaceId, query }: Scope<KeysQuery>): Promise<KeyList> {
    const read = (after = '', take: number): Promise<KeyEntity[]> => {
      const kinds = query.lapsing ? { lapses_at: Not(IsNull()) } : { kind: Not('issuer' as const) };
      const where = { workspace_id: workspaceId, name: MoreThan(after), ...kinds };
      return this.database.withEntities(workspaceId, (all) =>
        all.find(KeyEntity, { where, order: { name: 'ASC' }, take }),
      );
    };
    const { items, next_cursor } = await readPage(query, { place: fields.name, placeOf: (key) => key.name, read });
    if (items.length === 0) await this.workspaces.get(workspaceId);
    return { keys: items.map(present), next_cursor };
  }

  @Patch('keys/:name')
  @Answers(
    200,
    "Change a key's scopes, expiry or read_only",
    keyReply,
    'The key. A field that was left out is unchanged.',
  )
  async change(
    @Workspace() scope: Scope,
    @Param('name') name: string,
    @Body({ schema: keyChangeInput }) input: KeyChangeInput,
  ): Promise<Key> {
    const change = changeOf(scope, name);
    // A core that starts looks for the first operator's secret under its plain hash, and would otherwise install it again.
    if (scope.workspaceId === SYSTEM_WORKSPACE && input.scopes)
      throw invalid({ field: 'scopes', detail: "An operator key's scopes are set when it is made. Make a new key." });
    checkLimits(scope.by, input);
    const changed = await changeKey(this.headLocks.for(scope.workspaceId), change, input);
    if (!changed) throw (await this.obstacleTo(change)) ?? keyNotFound();
    this.watcher.announce({ keyIds: [keyIdOf(change)] });
    return present(changed);
  }

  @Post('keys/:name/rotate')
  @Answers(200, 'Give a key a new secret', keyWithSecretReply, 'The key, with its new secret.')
  async rotate(
    @Workspace() scope: Scope,
    @Param('name') name: string,
    @Body({ schema: keyRotationInput }) input: KeyRotationInput,
  ): Promise<KeyWithSecret> {
    const [change, secret] = [changeOf(scope, name), input?.secret ?? newSecret()];
    const grace = input?.grace_seconds ?? DEFAULT_GRACE_SECONDS;
    const rotated = await rotateKey(this.headLocks.for(scope.workspaceId), change, hashSecret(secret), grace);
    if (!rotated) throw (await this.obstacleTo(change)) ?? secretTaken();
    this.watcher.announce({ keyIds: [keyIdOf(change)] });
    return { ...present(rotated), secret };
  }

  @Delete('keys/:name')
  @Answers(
    204,
    'Revoke a key, and end its streams',
    undefined,
    "Revoked. A key's name is never used again, but a person may sign in again.",
  )
  async revoke(@Workspace() scope: Scope, @Param('name') name: string): Promise<void> {
    const db = this.headLocks.for(scope.workspaceId);
    const change = isPerson(name) ? { ...scope, name } : changeOf(scope, name);
    if (!(await (isPerson(name) ? endSessions(db, change, { reason: 'revoked' }) : revokeKey(db, change))))
      throw keyNotFound();
    this.watcher.announce({ keyIds: [keyIdOf(change)] });
  }

  @Get('me')
  @Requires('member')
  @Needs()
  @Answers(200, 'Describe the calling key', meReply, 'The key.')
  async me(@Caller() principal: Principal, @Query({ schema: workspaceQuery }) query: WorkspaceQuery): Promise<Me> {
    scopeOf(principal, query.workspace);
    const { name, role, workspaceId, readOnly, scopes, grant } = principal;
    const own = { name, role, workspace_id: grant?.workspaceId ?? workspaceId, read_only: readOnly };
    if (!grant && isPerson(name)) return { ...own, ...shownNamesOf(await this.find(workspaceId, name)) };
    if (!grant) return { ...own, scopes: scopes ?? undefined };
    return {
      ...own,
      ...(grant.subject && { name: grant.subject, role: 'member' }),
      groups: grant.groups,
      key_names: grant.keyNames,
      can: grant.can,
    };
  }

  private find(workspace_id: string, name: string): Promise<KeyEntity | null> {
    return this.database.withEntities(workspace_id, (all) => all.findOneBy(KeyEntity, { workspace_id, name }));
  }

  /** Says why the caller cannot change this key, if the key itself is the reason. */
  private async obstacleTo({ by, workspaceId, name }: KeyChange): Promise<Problem | undefined> {
    const key = await this.find(workspaceId, name);
    if (!key || key.revoked_at) return keyNotFound();
    if ((key.scopes ?? SCOPES).every((scope) => hasScope(by, scope))) return undefined;
    return new Problem('forbidden', 'That key has a scope that this one lacks. Use a key that has all of its scopes.');
  }
}
