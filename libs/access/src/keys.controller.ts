import { Get, Query } from '@nestjs/common';
import { IsNull, Not, type FindOptionsWhere } from 'typeorm';
import type { Target } from '#log';
import { repositoryOn } from '#postgres';
import { DEFAULT_GRACE_SECONDS, hasRole, hasScope, invalid, meReply, Problem, requireScopes, scopeOf } from '#protocol';
import { SCOPES, SYSTEM_WORKSPACE, workspaceQuery } from '#protocol';
import type {
  Check,
  Key,
  KeyChangeInput,
  KeyInput,
  KeyList,
  KeyWithSecret,
  Me,
  Principal,
  WorkspaceQuery,
} from '#protocol';
import { Answers } from '#runtime';
import { Caller } from './decorators.js';
import { Needs } from './guard.js';
import { KeyWatcher } from './key-watcher.js';
import { changeKey, createKey, KeyEntity, KeySecretEntity, revokeKey, rotateKey } from './keys.js';
import { endSessions, isPerson } from './people/people.js';
import type { Edited } from './resources/edits.js';
import { Serves, type Called } from './resources/serves.js';
import { Manages, TableController } from './resources/table-controller.js';
import { hashSecret, keyIdOf, newSecret } from './secrets.js';

const shownNamesOf = (key: KeyEntity | undefined): Pick<Key, 'display_name' | 'email'> => ({
  display_name: key?.display_name ?? undefined,
  email: key?.email ?? undefined,
});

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

function checkMayChange(by: Principal, key: KeyEntity): void {
  if (key.kind === 'person')
    throw new Problem('invalid_state', 'A person has no secret, and their rights come from RUNFEED_OIDC_ROLES.');
  if (key.revoked_at) throw new Problem('not_found', 'This workspace has no such key in use. It is revoked.');
  if (!(key.scopes ?? SCOPES).every((scope) => hasScope(by, scope)))
    throw new Problem('forbidden', 'That key has a scope that this one lacks. Use a key that has all of its scopes.');
}

@Manages('keys')
export class KeysController extends TableController<KeyEntity, Key> {
  protected readonly entity = KeyEntity;

  constructor(private readonly watcher: KeyWatcher) {
    super();
  }

  @Serves('keys', 'create')
  async create(called: Called<'keys', 'create'>): Promise<KeyWithSecret> {
    const { by, workspaceId, name, body } = called;
    const secretOf = ({ generated }: Edited): string => body.secret ?? newSecret('rfk', generated.secret);
    const edited = await this.write(called, async (edit, current) => {
      checkNewKey(by, workspaceId, body);
      if (current)
        throw new Problem('already_exists', `The name "${name}" is taken, also if its key is revoked. Choose another.`);
      const created = await createKey(edit, body, hashSecret(secretOf(edit)));
      if (!created) throw secretTaken();
      if (created.version) this.changed(edit);
    });
    return { ...(await this.show(edited)), secret: secretOf(edited) };
  }

  /** A secret that has been rotated out has an expiry. */
  @Serves('keys', 'check')
  async check({ workspaceId, body }: Called<'keys', 'check'>): Promise<Check> {
    const found = await repositoryOn(this.database.for(workspaceId), KeySecretEntity).findOneBy({
      hash: hashSecret(body.secret),
    });
    if (!found) return { changed: ['secret'] };
    if (found.workspace_id === workspaceId && found.key_name === body.name && !found.valid_until)
      return { changed: [] };
    throw secretTaken();
  }

  @Serves('keys', 'list')
  override async list(called: Called<'keys', 'list'>): Promise<KeyList> {
    const only: FindOptionsWhere<KeyEntity> = called.query.lapsing
      ? { lapses_at: Not(IsNull()) }
      : { kind: Not('issuer' as const) };
    const { rows, next_cursor } = await this.readRows(called, only);
    return { keys: rows.map((key) => this.present(key)), next_cursor };
  }

  @Serves('keys', 'change')
  async change(called: Called<'keys', 'change'>): Promise<Key> {
    const { by, workspaceId, body } = called;
    await this.alter(called, (edit, key) => {
      // A core that starts looks for the first operator's secret under its plain hash, and would otherwise install it again.
      if (workspaceId === SYSTEM_WORKSPACE && body.scopes && key.kind === 'key')
        throw invalid({ field: 'scopes', detail: "An operator key's scopes are set when it is made. Make a new key." });
      checkLimits(by, body);
      checkMayChange(by, key);
      return changeKey(edit, body);
    });
    this.changed(called);
    return this.show(called);
  }

  @Serves('keys', 'rotate')
  async rotate(called: Called<'keys', 'rotate'>): Promise<KeyWithSecret> {
    const { by, body } = called;
    const secretOf = ({ generated }: Edited): string => body?.secret ?? newSecret('rfk', generated.secret);
    const edited = await this.alter(called, async (edit, key) => {
      checkMayChange(by, key);
      if (!(await rotateKey(edit, hashSecret(secretOf(edit)), body?.grace_seconds ?? DEFAULT_GRACE_SECONDS)))
        throw secretTaken();
    });
    this.changed(called);
    return { ...(await this.show(edited)), secret: secretOf(edited) };
  }

  @Serves('keys', 'revoke')
  async revoke(called: Called<'keys', 'revoke'>): Promise<void> {
    await this.alter(called, (edit, { kind }) =>
      kind === 'person' ? endSessions(edit, { reason: 'revoked' }) : revokeKey(edit),
    );
    this.changed(called);
  }

  @Get('v1/me')
  @Needs()
  @Answers(200, 'Describe the calling key', meReply, 'The key.')
  async me(@Caller() principal: Principal, @Query({ schema: workspaceQuery }) query: WorkspaceQuery): Promise<Me> {
    scopeOf(principal, query.workspace);
    const { name, role, workspaceId, readOnly, scopes, grant } = principal;
    const own = { name, role, workspace_id: grant?.workspaceId ?? workspaceId, read_only: readOnly };
    if (!grant && isPerson(name))
      return { ...own, ...shownNamesOf(await this.find({ by: principal, workspaceId, name })) };
    if (!grant) return { ...own, scopes: scopes ?? undefined };
    return {
      ...own,
      ...(grant.subject && { name: grant.subject, role: 'member' }),
      groups: grant.groups,
      key_names: grant.keyNames,
      can: grant.can,
    };
  }

  /** An issuer's row is no key to its admins. */
  override async find(target: Target): Promise<KeyEntity | undefined> {
    const key = await super.find(target);
    return key?.kind === 'issuer' ? undefined : key;
  }

  protected override changed(target: Target): void {
    this.watcher.announce({ keyIds: [keyIdOf(target)] });
  }

  protected override present(key: KeyEntity): Key {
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
      etag: key.etag,
    };
  }
}
