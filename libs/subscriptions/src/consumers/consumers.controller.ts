import { applyDecorators, Body, Controller, Delete, Get, Param, Post, Put, Req, Res } from '@nestjs/common';
import { UseGuards, type ExecutionContext } from '@nestjs/common';
import { ApiResponse } from '@nestjs/swagger';
import type { FastifyReply, FastifyRequest } from 'fastify';
import {
  Authenticator,
  callerOf,
  credentialOf,
  Needs,
  readPrincipal,
  Requires,
  Workspace,
  Workspaces,
  type Scope,
} from '#access';
import { HeadLocks } from '#log';
import { Database } from '#postgres';
import { ackInput, actorOf, consumerInput, consumerName, consumerReply, consumersReply, extendInput } from '#protocol';
import { deadLettersReply, hasRole, hasScope, invalid, LIMITS, listQuery, nackInput, newId, Problem } from '#protocol';
import { pullInput, pullReply, refuseToken, resendInput, resendReply, rewindInput } from '#protocol';
import type { AckInput, Consumer, ConsumerInput, ConsumerList, ExtendInput, ListQuery, NackInput } from '#protocol';
import type { Principal, PullInput, Resend, ResendInput, RewindInput } from '#protocol';
import { Answers, CloseSignal, JsonText, readPage } from '#runtime';
import { cursorAt, deleteSubscription, rewindSubscription, timesOf } from '../subscription-store.js';
import { DeadLetters } from '../dead-letters.js';
import { changeConsumer, createConsumer, isNameTaken, readConsumers, type ConsumerRow } from './consumer-store.js';
import { consumerNotFound, Pulls } from './pulls.js';

function present(stored: ConsumerRow & { alive: boolean }): Consumer {
  const { id: _id, floor: _floor, copies_through: _copiesThrough, alive: _alive, ...row } = stored;
  return { ...row, ...timesOf(row), leased_until: row.leased_until?.toISOString() ?? null };
}

/** To work through its own consumer, a key needs only to read. So a read-only key may, but no token. */
function Consuming(): MethodDecorator {
  const canActivate = (context: ExecutionContext): boolean => {
    refuseToken(callerOf(context));
    return true;
  };
  return applyDecorators(Requires('member', 'read'), Needs('read'), UseGuards({ canActivate }));
}

@Controller('v1/consumers')
@Needs('manage', 'read')
export class ConsumersController {
  constructor(
    private readonly database: Database,
    private readonly headLocks: HeadLocks,
    private readonly workspaces: Workspaces,
    private readonly authenticator: Authenticator,
    private readonly pulls: Pulls,
  ) {}

  @Put(':name')
  @Answers(200, 'Make a consumer, or change it and keep its cursor', consumerReply, 'It was there already.')
  @ApiResponse({ status: 201, description: 'It is new.', standardSchema: consumerReply })
  async save(
    @Workspace() scope: Scope,
    @Param('name', { schema: consumerName }) name: string,
    @Res({ passthrough: true }) reply: FastifyReply,
    @Body({ schema: consumerInput.optional() }) input: ConsumerInput = {},
  ): Promise<Consumer> {
    const { by, workspaceId } = scope;
    const [db, locks] = [this.database.for(workspaceId), this.headLocks.for(workspaceId)];
    await this.workspaces.get(workspaceId);
    const owner = await this.namedKey(scope, input.key_name);
    const settings = { filter: input.filter ?? {}, maxAttempts: input.max_attempts ?? null };
    if (!(await isNameTaken(db, workspaceId, name))) {
      const after = input.after_seq == null ? undefined : await cursorAt(db, workspaceId, input.after_seq);
      if (await createConsumer(locks, { ...scope, id: newId(), name }, { ...settings, owner: owner ?? by }, after)) {
        reply.status(201);
        return this.get(scope, name);
      }
    }
    // Several replicas may make it at once. All but one then find it here.
    const [row] = await readConsumers(db, { ...scope, name, limit: 1 });
    if (!row && (await isNameTaken(db, workspaceId, name)))
      throw new Problem('already_exists', 'Another key has a consumer of this name. Choose another.');
    if (!row) {
      const limits = `A member may have ${LIMITS.consumersPerMember} consumers, and a workspace ${LIMITS.consumersPerWorkspace}.`;
      throw new Problem('invalid_state', `${limits} Delete one first.`);
    }
    await changeConsumer(
      locks,
      { ...scope, id: row.id, name },
      { ...settings, owner: owner ?? (row.alive ? undefined : by) },
    );
    return this.get(scope, name);
  }

  @Get()
  @Consuming()
  @Answers(200, 'List consumers: all for an admin that may manage, and otherwise its own', consumersReply)
  async list(@Workspace(listQuery) { by, workspaceId, query }: Scope<ListQuery>): Promise<ConsumerList> {
    const { items, next_cursor } = await readPage(query, {
      place: consumerName,
      read: (after, limit) => readConsumers(this.database.readerFor(workspaceId), { by, workspaceId, after, limit }),
      placeOf: (row) => row.name,
    });
    if (items.length === 0) await this.workspaces.get(workspaceId);
    return { consumers: items.map(present), next_cursor };
  }

  @Get(':name')
  @Consuming()
  @Answers(200, 'Get one consumer, with its lag', consumerReply)
  async get(@Workspace() scope: Scope, @Param('name') name: string): Promise<Consumer> {
    return present(await this.find(scope, name));
  }

  @Delete(':name')
  @Answers(204, 'Delete a consumer, with its dead letters')
  async delete(@Workspace() scope: Scope, @Param('name') name: string): Promise<void> {
    const { id } = await this.find(scope, name);
    await deleteSubscription(this.headLocks.for(scope.workspaceId), 'consumer.deleted', { ...scope, id, name });
  }

  @Post(':name/rewind')
  @Answers(200, 'Move the cursor, and end any lease', consumerReply)
  async rewind(
    @Workspace() scope: Scope,
    @Param('name') name: string,
    @Body({ schema: rewindInput }) { after_seq }: RewindInput,
  ): Promise<Consumer> {
    const [{ workspaceId }, { id, ...own }] = [scope, await this.find(scope, name)];
    const after = await cursorAt(this.database.for(workspaceId), workspaceId, after_seq, own);
    await rewindSubscription(this.headLocks.for(workspaceId), 'consumer.rewound', { ...scope, id, name }, after);
    return this.get(scope, name);
  }

  @Post(':name/pull')
  @Consuming()
  @JsonText()
  @Answers(200, 'Take the next events under a lease', pullReply, 'None while another lease is open.')
  pull(
    @Workspace() scope: Scope,
    @Param('name') name: string,
    @Req() request: FastifyRequest,
    @CloseSignal() signal: AbortSignal,
    @Body({ schema: pullInput.optional() }) input: PullInput = {},
  ): Promise<string> {
    const recheck = (): Promise<void> => this.authenticator.recheckReader(credentialOf(request));
    return this.pulls.pull({ ...scope, name }, input, { signal, recheck });
  }

  @Post(':name/ack')
  @Consuming()
  @Answers(204, "Say that a lease's events are handled, and move the cursor")
  ack(
    @Workspace() scope: Scope,
    @Param('name') name: string,
    @Body({ schema: ackInput }) input: AckInput,
  ): Promise<void> {
    return this.pulls.ack({ ...scope, name }, input);
  }

  @Post(':name/nack')
  @Consuming()
  @Answers(204, "Say that a lease's events failed, so that they are handed out again after a wait")
  nack(
    @Workspace() scope: Scope,
    @Param('name') name: string,
    @Body({ schema: nackInput }) input: NackInput,
  ): Promise<void> {
    return this.pulls.nack({ ...scope, name }, input);
  }

  @Post(':name/extend')
  @Consuming()
  @Answers(204, 'Keep a lease for longer')
  extend(
    @Workspace() scope: Scope,
    @Param('name') name: string,
    @Body({ schema: extendInput }) input: ExtendInput,
  ): Promise<void> {
    return this.pulls.extend({ ...scope, name }, input);
  }

  @Get(':name/dead-letters')
  @Consuming()
  @JsonText()
  @Answers(200, 'List the events that it has passed over', deadLettersReply, 'A page, oldest first.')
  async deadLetters(@Workspace(listQuery) scope: Scope<ListQuery>, @Param('name') name: string): Promise<string> {
    return (await this.lettersOf(scope, name)).page(scope.query);
  }

  @Post(':name/dead-letters/retry')
  @Answers(202, 'Send dead letters again', resendReply, 'Each gets one attempt, and stays if that fails.')
  async resend(
    @Workspace() scope: Scope,
    @Param('name') name: string,
    @Body({ schema: resendInput }) input: ResendInput,
  ): Promise<Resend> {
    return (await this.lettersOf(scope, name)).resend(input?.seqs);
  }

  @Delete(':name/dead-letters/:seq')
  @Answers(204, 'Delete a dead letter')
  async deleteLetter(@Workspace() scope: Scope, @Param('name') name: string, @Param('seq') seq: string): Promise<void> {
    await (await this.lettersOf(scope, name)).delete(seq);
  }

  private async lettersOf(scope: Scope, name: string): Promise<DeadLetters> {
    const [{ workspaceId }, { id }] = [scope, await this.find(scope, name)];
    return new DeadLetters(this.database.for(workspaceId), this.headLocks.for(workspaceId), 'consumer', {
      ...scope,
      id,
      name,
    });
  }

  private async find(scope: Scope, name: string): Promise<ConsumerRow & { alive: boolean }> {
    const isName = consumerName.safeParse(name).success;
    const [row] = isName ? await readConsumers(this.database.for(scope.workspaceId), { ...scope, name, limit: 1 }) : [];
    if (!row) throw consumerNotFound();
    return row;
  }

  private async namedKey({ by, workspaceId }: Scope, name: string | null | undefined): Promise<Principal | undefined> {
    if (!name) return undefined;
    if (name === actorOf(by)) return by;
    if (!hasRole(by, 'admin')) throw new Problem('forbidden', 'Only an admin may choose key_name. Leave it out.');
    const key = await readPrincipal(this.database.for(workspaceId), workspaceId, name);
    if (key && hasScope(key, 'read')) return key;
    throw invalid({ field: 'key_name', detail: 'This workspace has no such key that may read.' });
  }
}
