import { createPublicKey } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Target } from '#log';
import { checkEventTypes, invalid, issuerSettingsOf, newId, SYSTEM_WORKSPACE } from '#protocol';
import type { Issuer, IssuerInput, IssuerSettings } from '#protocol';
import { KeyWatcher } from '../key-watcher.js';
import type { GuardedEdit } from '../resources/edits.js';
import { Serves, type Called, type Invocation } from '../resources/serves.js';
import { Manages, TableController, type Effects, type Saving } from '../resources/table-controller.js';
import { keyIdOf } from '../secrets.js';
import { checkAbilities } from '../tokens.js';
import { IssuerEntity, keyNameOf, keyOfIssuerSql } from './issuer-store.js';
import { KeySets } from './key-sets.js';

function checkPastedKeys({ jwks }: IssuerInput): void {
  for (const [index, key] of (jwks?.keys ?? []).entries()) {
    try {
      createPublicKey({ key, format: 'jwk' });
    } catch {
      throw invalid({ field: `jwks.keys.${index}`, detail: 'Is not a whole public key.' });
    }
  }
}

/** Makes the issuer's key, or gives it a new version, by which every process learns of the change. */
const steps = {
  key: `insert into runfeed.keys (workspace_id, name, kind, role, read_only, version)
    select ${keyOfIssuerSql('changed')}, 'issuer', 'admin', false, runfeed.next_key_version() from changed
    on conflict (workspace_id, name) do update set version = excluded.version returning 1`,
};

@Manages('issuers')
export class IssuersController extends TableController<IssuerEntity, Issuer, IssuerInput> {
  protected readonly entity = IssuerEntity;

  constructor(
    private readonly watcher: KeyWatcher,
    private readonly keySets: KeySets,
  ) {
    super();
  }

  @Serves('issuers', 'check')
  check({ workspaceId, body }: Called<'issuers', 'check'>): Promise<void> {
    return this.keySets.check(workspaceId, body.jwks_url);
  }

  protected override async saving(
    { by, workspaceId }: GuardedEdit,
    { body }: Invocation<IssuerInput>,
    current?: IssuerEntity,
  ): Promise<Saving<IssuerEntity> | undefined> {
    if (workspaceId === SYSTEM_WORKSPACE)
      throw invalid({ field: 'workspace', detail: 'An issuer belongs to a tenant.' });
    checkAbilities(by, body.can);
    checkPastedKeys(body);
    checkEventTypes(body.filter, current?.settings.filter);
    // This drops the fields that are undefined, as storing them does.
    const settings = JSON.parse(JSON.stringify(issuerSettingsOf(body))) as IssuerSettings;
    if (isDeepStrictEqual(settings, current?.settings)) return undefined;
    // A URL that is already in use is not tried, so that an outage of the provider cannot block a change of rights.
    if (body.jwks_url && body.jwks_url !== current?.settings.jwks_url)
      await this.keySets.check(workspaceId, body.jwks_url);
    const { jwks: _jwks, jwks_url: _url, ...data } = settings;
    return { columns: { revision: newId(), settings }, data, steps };
  }

  protected override deleting(): Promise<Effects<IssuerEntity>> {
    return Promise.resolve({ steps });
  }

  protected override changed({ workspaceId, name }: Target): void {
    this.watcher.announce({ keyIds: [keyIdOf({ workspaceId, name: keyNameOf(name) })] });
  }

  protected override present({ name, settings, last_used_at, etag }: IssuerEntity): Issuer {
    return { name, ...settings, last_used_at: last_used_at?.toISOString() ?? null, etag };
  }
}
