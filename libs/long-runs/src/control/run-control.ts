import { Inject, Injectable } from '@nestjs/common';
import { Committer, HeadLocks, WriteRate, type WriteContext } from '#log';
import { Database, sqlStateOf } from '#postgres';
import { draftOf, isTransient, LIMITS, Problem, requireScopes, traceOf } from '#protocol';
import type { Ability, CancelInput, Principal, ProgressInput, RunHead, SignalInput } from '#protocol';
import { SETTINGS, type Settings } from '#runtime';
import { progressDraft, runIsOver, withinRun } from '../run-life.js';
import { RUN_OVER, RunFinder, type LongRun } from '../run-store.js';
import { controlFields, noteProgress, readRunningBelow, readRunningRetry, requestCancels } from './control-store.js';

const RETRY_LOOKUPS = 3;

/** Throws unless the credential may cancel, or signal, any runs at all. */
export function checkAbility(principal: Principal, ability: Ability): void {
  const { grant, readOnly } = principal;
  if (grant && !grant.can?.includes(ability))
    throw new Problem('forbidden', `This token may not ${ability} runs. Make one with "can": ["${ability}"].`);
  if (!grant && readOnly) throw new Problem('forbidden', 'This credential is read-only. Use a key that may write.');
  requireScopes(principal, grant ? ['read', 'write'] : ['write']);
}

/** Progress, cancels and signals. Runfeed only relays them: the run's own code does the work. */
@Injectable()
export class RunControl {
  constructor(
    private readonly finder: RunFinder,
    private readonly committer: Committer,
    private readonly rate: WriteRate,
    private readonly database: Database,
    private readonly headLocks: HeadLocks,
    @Inject(SETTINGS) private readonly settings: Settings,
  ) {}

  async progress(context: WriteContext, id: string, input: ProgressInput): Promise<void> {
    const { principal, workspaceId } = context;
    const { run } = await this.finder.toWrite(context, id, 'progress');
    await this.rate.spend(workspaceId, 1);
    const progress = { done: input.done, total: input.total ?? undefined, message: input.message ?? undefined };
    const event = progressDraft({
      ...withinRun(principal, run, traceOf(context, input)),
      type: 'run.progress',
      ...progress,
    });
    const maySend = await noteProgress(this.headLocks.for(workspaceId), progress, event);
    if (maySend === null) throw runIsOver();
    if (!maySend) return;
    // The value is stored. If its event is not appended now, the worker sends it, or the final event has it.
    await this.committer
      .write({ principal, workspaceId, prepaid: true }, {}, () => event)
      .catch((error: unknown) => {
        if (sqlStateOf(error) !== RUN_OVER && !isTransient(error)) throw error;
      });
  }

  /** A run is cancelled only once, so this is free of the write rate. A job that floods its workspace can be stopped. */
  async cancel(context: WriteContext, id: string, input: CancelInput = {}): Promise<void> {
    const found = await this.find(context, id, 'cancel');
    let { run } = found;
    if (run.entry.status === 'running') {
      if (await this.cancelRunning(context, run, found.hasBelow, input)) return;
      ({ run } = await this.finder.toRead(context, id));
    }
    // A cancel of an attempt that will be retried is meant for the retry. That too may fail just now, and be retried.
    for (let tries = 0; run.entry.will_retry && tries < RETRY_LOOKUPS; tries++) {
      const retry = await readRunningRetry(this.database.for(context.workspaceId), run.run_id);
      if (!retry) break;
      if (await this.cancelRunning(context, retry, true, input)) return;
    }
    throw runIsOver(run);
  }

  /** Gives false if the run has ended since it was read. */
  private async cancelRunning(context: WriteContext, run: RunHead, hasBelow: boolean, input: CancelInput) {
    if (run.cancel_requested_at) return true;
    const { workspaceId } = context;
    // The worker reaches those that do not fit into this commit.
    const below = hasBelow ? await readRunningBelow(this.database.for(workspaceId), run.run_id, LIMITS.batchItems) : [];
    const grace = this.settings.RUNFEED_CANCEL_GRACE_SECONDS;
    return requestCancels(this.headLocks.for(workspaceId), context, [run, ...below], input, grace, run.run_id);
  }

  async signal(context: WriteContext, id: string, input: SignalInput): Promise<string> {
    const { run, signals } = await this.find(context, id, 'signal');
    // The tokens of one key belong to different users, and none may take another's idempotency key.
    const own = (key: string | null | undefined): string | undefined =>
      key ? `${context.principal.grant?.subject ?? ''}\0${key}` : undefined;
    const writer = { ...context, requestKey: own(context.requestKey) };
    const item = { ...input, run_id: run.run_id, idempotency_key: own(input.idempotency_key) };

    const isOver = run.entry.status !== 'running';
    if ((isOver || signals >= LIMITS.signalsPerRun) && !(await this.committer.isRepeat(writer, item))) {
      if (isOver) throw runIsOver(run);
      throw new Problem('too_large', `A run takes at most ${LIMITS.signalsPerRun} signals. Nothing was written.`);
    }
    const { name, data } = input;
    return this.committer
      .write(writer, item, () => draftOf({ ...controlFields(context, run, 'run.signal', input), name, data }))
      .catch((error: unknown) => {
        throw sqlStateOf(error) === RUN_OVER ? runIsOver() : error;
      });
  }

  /** A token may do no more than its key, so a member's token too is held to that member's runs. */
  private async find(context: WriteContext, id: string, ability: Ability): Promise<LongRun> {
    const { principal } = context;
    checkAbility(principal, ability);
    const found = await this.finder.toRead(context, id);
    if (principal.role !== 'member' || found.run.entry.key_name === principal.name) return found;
    throw new Problem('forbidden', `Only an admin, the run's own key, or a token of theirs may ${ability} it.`);
  }
}
