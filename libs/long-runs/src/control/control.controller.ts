import { applyDecorators, Body, Controller, Param, Post, UseGuards, type ExecutionContext } from '@nestjs/common';
import { callerOf, Needs, Requires, WriteRoute, Writing } from '#access';
import type { WriteContext } from '#log';
import { cancelInput, handoverReply, progressInput, signalInput, takeInput, waitInput } from '#protocol';
import type { Ability, CancelInput, HandoverReply, ProgressInput, SignalInput, TakeInput, WaitInput } from '#protocol';
import { Answers } from '#runtime';
import { Handover } from './handover.js';
import { checkAbility, RunControl } from './run-control.js';

/** Takes the place of the global guard's rule for writes, which lets no token in. */
function Can(ability: Ability): MethodDecorator {
  const canActivate = (context: ExecutionContext): boolean => {
    checkAbility(callerOf(context), ability);
    return true;
  };
  return applyDecorators(Requires('member', 'read'), Needs(), UseGuards({ canActivate }));
}

@Controller('v1/runs')
export class RunControlController {
  constructor(
    private readonly control: RunControl,
    private readonly handover: Handover,
  ) {}

  @Post(':id/progress')
  @Answers(202, "Report a running run's progress", undefined, 'Stored. Its event follows within about a second.')
  progress(
    @Writing() context: WriteContext,
    @Param('id') id: string,
    @Body({ schema: progressInput }) input: ProgressInput,
  ): Promise<void> {
    return this.control.progress(context, id, input);
  }

  @Post(':id/wait')
  @Answers(200, 'Let a running run wait for a process to take it', handoverReply, "The run's state.")
  wait(
    @Writing() context: WriteContext,
    @Param('id') id: string,
    @Body({ schema: waitInput }) input: WaitInput,
  ): Promise<HandoverReply> {
    return this.handover.wait(context, id, input);
  }

  @Post(':id/take')
  @Answers(200, 'Begin the work of a run that waited', handoverReply, "The run's state.")
  take(
    @Writing() context: WriteContext,
    @Param('id') id: string,
    @Body({ schema: takeInput }) input: TakeInput,
  ): Promise<HandoverReply> {
    return this.handover.take(context, id, input);
  }

  @Post(':id/cancel')
  @Can('cancel')
  @Answers(202, 'Ask a run and its running descendants to stop', undefined, 'The request is committed.')
  cancel(
    @Writing() context: WriteContext,
    @Param('id') id: string,
    @Body({ schema: cancelInput.optional() }) input?: CancelInput,
  ): Promise<void> {
    return this.control.cancel(context, id, input);
  }

  @Post(':id/signals')
  @WriteRoute("Send input, such as an approval, to a running run's code")
  @Can('signal')
  signal(
    @Writing() context: WriteContext,
    @Param('id') id: string,
    @Body({ schema: signalInput }) input: SignalInput,
  ): Promise<string> {
    return this.control.signal(context, id, input);
  }
}
