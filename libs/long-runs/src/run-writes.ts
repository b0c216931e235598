import { Injectable } from '@nestjs/common';
import { KeyWatcher } from '#access';
import { Committer, fingerprintOf, HeadLocks, isTooLarge, runNotFound, WriteRate, type WriteContext } from '#log';
import { sqlStateOf } from '#postgres';
import { eventTooLarge, LIMITS, Problem } from '#protocol';
import type { FinishInput, NativeInput, NativeStored, RawJson, StepInput } from '#protocol';
import { finishDraft, runIsOver, stepDraft, takesWrite } from './run-life.js';
import { finishRun, markTextLost, RunFinder, STEPS_FULL, storeFrames } from './run-store.js';
import { RunTexts } from './text/run-texts.js';

const MiB = 2 ** 20;

function runIsFull(held: string): Problem {
  return new Problem('too_large', `A run holds at most ${held}. Nothing was written; go on in a new run.`);
}

/** The writes that PostgreSQL stores after a run's start: steps, native frames and the finish. */
@Injectable()
export class RunWrites {
  constructor(
    private readonly finder: RunFinder,
    private readonly committer: Committer,
    private readonly rate: WriteRate,
    private readonly headLocks: HeadLocks,
    private readonly texts: RunTexts,
    private readonly watcher: KeyWatcher,
  ) {}

  async steps(context: WriteContext, id: string, input: StepInput | StepInput[]): Promise<string> {
    const { run, stepBytes } = await this.finder.toWrite(context, id, 'step');
    const isFull = (): Problem => runIsFull(`${LIMITS.runBytes / MiB} MiB of steps`);
    if (stepBytes > LIMITS.runBytes) throw isFull();
    // The fingerprint includes the run, so reusing an idempotency key for another run's step is not taken for a retry.
    const ofRun = (step: StepInput) => ({ ...step, run_id: run.run_id });
    const steps = Array.isArray(input) ? input.map(ofRun) : ofRun(input);
    return this.committer
      .write(context, steps, (step) => stepDraft(context, run, step))
      .catch((error: unknown) => {
        throw sqlStateOf(error) === STEPS_FULL ? isFull() : error;
      });
  }

  async native(context: WriteContext, id: string, input: NativeInput | NativeInput[]): Promise<NativeStored> {
    const frames = [input].flat().map(({ provider, seq, frame }, index) => {
      const { text } = frame as RawJson;
      if (Buffer.byteLength(text) <= LIMITS.frameBytes) return { provider, seq, frame: text };
      const detail = `The frame ${seq} is larger than ${LIMITS.frameBytes / MiB} MiB. Nothing was written; leave its bulk out.`;
      throw new Problem('too_large', detail, { index: Array.isArray(input) ? index : undefined });
    });
    const { run } = await this.finder.toWrite(context, id, 'native');
    await this.rate.spend(run.workspace_id, 1);
    const { outcome, ...counts } = await storeFrames(this.headLocks.for(run.workspace_id), run.run_id, frames);
    if (outcome === 'no_run') throw runNotFound();
    if (outcome === 'full')
      throw runIsFull(`${LIMITS.framesPerRun} native frames, of ${LIMITS.runBytes / MiB} MiB in all`);
    if (counts.stored > 0) this.texts.announceNative(this.watcher.epoch, run);
    return counts;
  }

  /** Repeating the same finish returns the original envelope, so it needs no idempotency key. */
  async finish(context: WriteContext, id: string, input: FinishInput): Promise<string> {
    const { text_lost, ...outcome } = input;
    const fingerprint = fingerprintOf({ ...outcome, idempotency_key: null });
    const finish = { fingerprint, framesSent: input.native_frames };
    let found = await this.finder.toWrite(context, id);
    const { workspaceId } = context;
    for (let isFirst = true; takesWrite(found.run, 'finish'); isFirst = false) {
      const final = finishDraft(context, found.run, input, found.now);
      if (isFirst) {
        if (isTooLarge(final)) throw eventTooLarge(undefined);
        await this.rate.spend(workspaceId, 1);
        if (text_lost) await markTextLost(this.headLocks.for(workspaceId), found.run.run_id);
      }
      const result = await finishRun(this.headLocks.for(workspaceId), final, finish);
      if (result === 'finished' && found.channels.length > 0)
        await this.texts.end(this.watcher.epoch, found.run.run_id);
      found = await this.finder.toWrite(context, id);
      if (result !== 'outdated') break;
    }
    if (found.finishFingerprint !== finish.fingerprint) throw runIsOver(found.run);
    return found.envelope;
  }
}
