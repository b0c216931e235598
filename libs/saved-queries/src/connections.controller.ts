import { hashSecret, Manages, Serves, TableController, Vault } from '#access';
import type { Called, Effects, GuardedEdit, Invocation, Saving } from '#access';
import { Problem, type Check, type Connection, type ConnectionChange } from '#protocol';
import { ConnectionEntity } from './connection-store.js';
import { NO_QUERY_USES_CONNECTION } from './query-store.js';
import { SourceChecks } from './sources/source-checks.js';

@Manages('connections')
export class ConnectionsController extends TableController<ConnectionEntity, Connection, ConnectionChange> {
  protected readonly entity = ConnectionEntity;

  constructor(
    private readonly checks: SourceChecks,
    private readonly vault: Vault,
  ) {
    super();
  }

  @Serves('connections', 'create')
  async create(called: Called<'connections', 'create'>): Promise<Connection> {
    await this.write(called, (edit, current) => {
      if (current)
        throw new Problem('already_exists', `The name is taken. To change its URL, PUT /v1/connections/${edit.name}.`);
      return this.store(edit, called, undefined);
    });
    return this.show(called);
  }

  @Serves('connections', 'change')
  async change(called: Called<'connections', 'change'>): Promise<Connection> {
    return this.show(await this.alter(called, (edit, current) => this.store(edit, called, current)));
  }

  /** A URL that can no longer be decrypted counts as another, since setting it again is the fix. */
  @Serves('connections', 'check')
  async check(called: Called<'connections', 'check'>): Promise<Check> {
    const stored = await this.find(called);
    const url = stored && this.vault.tryDecrypt(stored.url, stored.id);
    if (url && hashSecret(url) === hashSecret(called.body.url)) return { changed: [] };
    await this.checks.probe(called.body);
    return { changed: ['url'] };
  }

  protected override async saving(
    edit: GuardedEdit,
    { body }: Invocation<ConnectionChange>,
    current?: ConnectionEntity,
  ): Promise<Saving<ConnectionEntity>> {
    const [id, { superuser }] = [current?.id ?? edit.generated.id, await this.checks.probe(body)];
    return { columns: { id, url: this.vault.encrypt(body.url, id), superuser }, data: { superuser } };
  }

  protected override async deleting(edit: GuardedEdit): Promise<Effects<ConnectionEntity>> {
    const detail = 'A query uses this connection. Delete it, or save it with another.';
    await edit.require(NO_QUERY_USES_CONNECTION, () => new Problem('invalid_state', detail));
    return {};
  }
}
