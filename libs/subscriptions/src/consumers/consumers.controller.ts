import { Controller } from '@nestjs/common';
import {
  Edits,
  Overtaken,
  readPrincipal,
  Serves,
  Workspaces,
  type Called,
  type GuardedEdit,
  type Store,
} from '#access';
import { HeadLocks, type Target } from '#log';
import { Database } from '#postgres';
import {
  actorOf,
  checkEventTypes,
  hasRole,
  hasScope,
  invalid,
  LIMITS,
  Problem,
  refuseToken,
  RESOURCES,
} from '#protocol';
import type { Consumer, Principal, Resend } from '#protocol';
import { JsonText, readPage } from '#runtime';
import { DeadLetters } from '../dead-letters.js';
import {
  currentEtagSql,
  cursorAt,
  deleteSubscription,
  rewindSubscription,
  startScanning,
  timesOf,
} from '../subscription-store.js';
import {
  changeConsumer,
  createConsumer,
  isNameTaken,
  readConsumers,
  type ConsumerRow,
  type ConsumerSettings,
} from './consumer-store.js';
import { consumerNotFound } from './pulls.js';

function present(stored: ConsumerRow): Consumer {
  const { id: _id, floor: _floor, copies_through: _copiesThrough, key_fault: _fault, ...row } = stored;
  return { ...row, ...timesOf(row), leased_until: row.leased_until?.toISOString() ?? null };
}

function found(row: ConsumerRow | undefined): ConsumerRow {
  if (!row) throw consumerNotFound();
  return row;
}

@Controller()
export class ConsumersController implements Store<ConsumerRow> {
  readonly currentEtag = currentEtagSql('name = $2');

  constructor(
    private readonly database: Database,
    private readonly headLocks: HeadLocks,
    private readonly workspaces: Workspaces,
    private readonly edits: Edits,
  ) {}

  @Serves('consumers', 'save')
  async save(called: Called<'consumers', 'save'>): Promise<Consumer> {
    const { by, body: { filter, max_attempts, key_name, after_seq } = {} } = called;
    await this.edits.make(called, this, async (edit, row) => {
      checkEventTypes(filter, row?.filter);
      const owner = await this.namedKey(edit, key_name);
      const settings = { filter: filter ?? {}, maxAttempts: max_attempts ?? null };
      if (row) await changeConsumer(edit, row.id, { ...settings, owner: owner ?? (row.key_fault ? by : undefined) });
      else await this.create(edit, { ...settings, owner: owner ?? by }, after_seq);
    });
    return this.show(called);
  }

  @Serves('consumers', 'list')
  async list({ by, workspaceId, query }: Called<'consumers', 'list'>) {
    const { items, next_cursor } = await readPage(query, {
      place: RESOURCES.consumers.id,
      read: (after, limit) => readConsumers(this.database.readerFor(workspaceId), { by, workspaceId, after, limit }),
      placeOf: (row) => row.name,
    });
    if (items.length === 0) await this.workspaces.get(workspaceId);
    return { consumers: items.map(present), next_cursor };
  }

  @Serves('consumers', 'get')
  get(called: Called<'consumers', 'get'>): Promise<Consumer> {
    return this.show(called);
  }

  @Serves('consumers', 'delete')
  async delete(called: Called<'consumers', 'delete'>): Promise<void> {
    await this.edits.make(called, this, (edit, row) => deleteSubscription(edit, found(row).id));
  }

  @Serves('consumers', 'rewind')
  async rewind(called: Called<'consumers', 'rewind'>): Promise<Consumer> {
    const { workspaceId, body } = called;
    await this.edits.make(called, this, async (edit, row) => {
      const after = await cursorAt(this.database.for(workspaceId), workspaceId, body.after_seq, found(row));
      await rewindSubscription(edit, found(row).id, after);
    });
    return this.show(called);
  }

  @JsonText()
  @Serves('consumers', 'deadLetters')
  async deadLetters(called: Called<'consumers', 'deadLetters'>): Promise<string> {
    return (await this.lettersOf(called)).page(called.query);
  }

  @Serves('consumers', 'resend')
  async resend(called: Called<'consumers', 'resend'>): Promise<Resend> {
    return (await this.lettersOf(called)).resend(called.body?.seqs);
  }

  @Serves('consumers', 'deleteLetter')
  async deleteLetter(called: Called<'consumers', 'deleteLetter'>): Promise<void> {
    await (await this.lettersOf(called)).delete(called.params.seq);
  }

  async find({ by, workspaceId, name }: Target): Promise<ConsumerRow | undefined> {
    refuseToken(by);
    if (!RESOURCES.consumers.id.safeParse(name).success) return undefined;
    return (await readConsumers(this.database.for(workspaceId), { by, workspaceId, name, limit: 1 }))[0];
  }

  private async show(target: Target): Promise<Consumer> {
    return present(found(await this.find(target)));
  }

  private async create(
    edit: GuardedEdit,
    settings: ConsumerSettings,
    afterSeq: number | null | undefined,
  ): Promise<void> {
    const [{ workspaceId, name }, db] = [edit, this.database.for(edit.workspaceId)];
    // A member does not see another key's consumer, so this is the first that it hears of it.
    if (await isNameTaken(db, workspaceId, name)) {
      if (await this.find(edit)) throw new Overtaken();
      throw new Problem('already_exists', 'Another key has a consumer of this name. Choose another.');
    }
    const after = afterSeq == null ? undefined : await cursorAt(db, workspaceId, afterSeq);
    await startScanning(db, workspaceId);
    if (await createConsumer(edit, edit.generated.id, settings, after)) return;
    const limits = `A member may have ${LIMITS.consumersPerMember} consumers, and a workspace ${LIMITS.consumersPerWorkspace}.`;
    throw new Problem('invalid_state', `${limits} Delete one first.`);
  }

  private async lettersOf(target: Target): Promise<DeadLetters> {
    const [{ by, workspaceId, name }, { id }] = [target, found(await this.find(target))];
    const consumer = { by, workspaceId, id, name };
    return new DeadLetters(this.database.for(workspaceId), this.headLocks.for(workspaceId), 'consumer', consumer);
  }

  private async namedKey({ by, workspaceId }: Target, name: string | null | undefined): Promise<Principal | undefined> {
    if (!name) return undefined;
    if (name === actorOf(by)) return by;
    if (!hasRole(by, 'admin')) throw new Problem('forbidden', 'Only an admin may choose key_name. Leave it out.');
    const key = await readPrincipal(this.database.for(workspaceId), workspaceId, name);
    if (key && hasScope(key, 'read')) return key;
    throw invalid({ field: 'key_name', detail: 'This workspace has no such key that may read.' });
  }
}
