import { Body, Controller, Get, Param, Post, Query } from '@nestjs/common';
import { Caller, Direct, Workspace, WriteRoute, Writing, type Scope } from '#access';
import type { WriteContext } from '#log';
import {
  canonicalReply,
  deltaInput,
  deltasQuery,
  deltasReply,
  finishInput,
  listQuery,
  nativeInput,
  nativeReply,
  nativeStoredReply,
  oneOrMany,
  stepInput,
  stepsReply,
} from '#protocol';
import type { DeltasQuery, DeltasStored } from '#protocol';
import type { DeltaInput, FinishInput, ListQuery, NativeInput, NativeStored, Principal, StepInput } from '#protocol';
import { Answers, CloseSignal, JsonText } from '#runtime';
import { canonicalJson, partJson, RunParts } from './run-parts.js';
import { RunWrites } from './run-writes.js';
import { Deltas } from './text/deltas.js';

@Controller('v1/runs')
export class LongRunsController {
  constructor(
    private readonly writes: RunWrites,
    private readonly deltas: Deltas,
  ) {}

  @Post(':id/steps')
  @WriteRoute('Record or revise steps of a run')
  step(
    @Writing() context: WriteContext,
    @Param('id') id: string,
    @Body({ schema: oneOrMany(stepInput) }) input: StepInput | StepInput[],
  ): Promise<string> {
    return this.writes.steps(context, id, input);
  }

  @Post(':id/finish')
  @WriteRoute('End a running run')
  finish(
    @Writing() context: WriteContext,
    @Param('id') id: string,
    @Body({ schema: finishInput }) input: FinishInput,
  ): Promise<string> {
    return this.writes.finish(context, id, input);
  }

  @Post(':id/deltas')
  @Answers(202, "Stream a running run's text", deltasReply, 'Redis has it. It never enters the log.')
  @Direct({ status: 202, scope: Workspace(deltasQuery), body: oneOrMany(deltaInput) })
  async stream(
    { by, workspaceId, query }: Scope<DeltasQuery>,
    input: DeltaInput | DeltaInput[],
    @Param('id') id: string,
  ): Promise<DeltasStored> {
    return { stored_bytes: await this.deltas.post({ principal: by, workspaceId }, id, input, query.stored_bytes) };
  }

  @Post(':id/native')
  @Answers(201, "Store a provider's own frames", nativeStoredReply, 'Committed, each seq once.')
  storeFrames(
    @Writing() context: WriteContext,
    @Param('id') id: string,
    @Body({ schema: oneOrMany(nativeInput) }) input: NativeInput | NativeInput[],
  ): Promise<NativeStored> {
    return this.writes.native(context, id, input);
  }
}

/** The class's name is part of these routes' `operationId` in `/openapi.json`, so it stays. */
@Controller('v1/runs')
export class RunLanesController {
  constructor(private readonly parts: RunParts) {}

  @Get(':id/steps')
  @JsonText()
  @Answers(200, 'List the steps of a run, each at its latest revision', stepsReply, 'A page.')
  async steps(
    @Caller() principal: Principal,
    @Query({ schema: listQuery }) query: ListQuery,
    @Param('id') id: string,
    @CloseSignal() signal: AbortSignal,
  ): Promise<string> {
    return partJson('steps', await this.parts.read(principal, id, 'steps', query, { signal }));
  }

  @Get(':id/native')
  @JsonText()
  @Answers(200, 'List the native frames of a run, by seq', nativeReply, 'A page.')
  async native(
    @Caller() principal: Principal,
    @Query({ schema: listQuery }) query: ListQuery,
    @Param('id') id: string,
    @CloseSignal() signal: AbortSignal,
  ): Promise<string> {
    return partJson('frames', await this.parts.read(principal, id, 'native', query, { signal }));
  }

  @Get(':id/canonical')
  @JsonText()
  @Answers(200, 'Read the latest sealed revision of a run', canonicalReply, 'A page.')
  async canonical(
    @Caller() principal: Principal,
    @Query({ schema: listQuery }) query: ListQuery,
    @Param('id') id: string,
    @CloseSignal() signal: AbortSignal,
  ): Promise<string> {
    return canonicalJson(await this.parts.read(principal, id, 'canonical', query, { signal }));
  }
}
