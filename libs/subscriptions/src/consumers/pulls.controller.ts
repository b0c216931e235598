import { Body, Controller, Param, Post, Req, UseGuards, type ExecutionContext } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';
import { Authenticator, callerOf, credentialOf, Needs, Requires, Workspace, type Scope } from '#access';
import { ackInput, extendInput, nackInput, pullInput, pullReply, refuseToken } from '#protocol';
import type { AckInput, ExtendInput, NackInput, PullInput } from '#protocol';
import { Answers, CloseSignal, JsonText } from '#runtime';
import { Pulls } from './pulls.js';

function canActivate(context: ExecutionContext): boolean {
  refuseToken(callerOf(context));
  return true;
}

/**
 * To work through its own consumer, a key needs only to read. So a read-only key may, but no token. The class's name gives
 * these routes their tag and `operationId` in `/openapi.json`, which they share with the other routes of consumers.
 */
@Controller('v1/consumers')
@Requires('member', 'read')
@Needs('read')
@UseGuards({ canActivate })
export class ConsumersController {
  constructor(
    private readonly authenticator: Authenticator,
    private readonly pulls: Pulls,
  ) {}

  @Post(':name/pull')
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
  @Answers(204, "Say that a lease's events are handled, and move the cursor")
  ack(
    @Workspace() scope: Scope,
    @Param('name') name: string,
    @Body({ schema: ackInput }) input: AckInput,
  ): Promise<void> {
    return this.pulls.ack({ ...scope, name }, input);
  }

  @Post(':name/nack')
  @Answers(204, "Say that a lease's events failed, so that they are handed out again after a wait")
  nack(
    @Workspace() scope: Scope,
    @Param('name') name: string,
    @Body({ schema: nackInput }) input: NackInput,
  ): Promise<void> {
    return this.pulls.nack({ ...scope, name }, input);
  }

  @Post(':name/extend')
  @Answers(204, 'Keep a lease for longer')
  extend(
    @Workspace() scope: Scope,
    @Param('name') name: string,
    @Body({ schema: extendInput }) input: ExtendInput,
  ): Promise<void> {
    return this.pulls.extend({ ...scope, name }, input);
  }
}
