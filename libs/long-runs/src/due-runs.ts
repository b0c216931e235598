import { Inject, Injectable } from '@nestjs/common';
import { readEpoch } from '#log';
import { Database, sqlStateOf, wasRolledBack } from '#postgres';
import { envelopeOfRow, outlineOf, RUNFEED_ITSELF, type FinishInput, type RunEnvelope, type Writer } from '#protocol';
import { counter, PollInterval, SETTINGS, Sweeps, type Settings } from '#runtime';
import { requestCancels, sendDueProgress } from './control/control-store.js';
import { finishDraft } from './run-life.js';
import { finishRun, readDueRuns, RUN_OVER, type DueRun } from './run-store.js';
import { RunTexts } from './text/run-texts.js';

const RUNS_PER_PASS = 100;

const INHERITED_CANCEL = { reason: 'A run above this one was cancelled.' };

function outcomeOf(run: RunEnvelope, isWaiting: boolean): FinishInput {
  if (isWaiting && run.cancel_requested_at) return { status: 'cancelled' };
  if (isWaiting)
    return { status: 'error', code: 'abandoned', error: 'No process took this run before its wait was over.' };
  if (run.cancel_requested_at) return { status: 'cancelled', error: 'Its writer did not finish it after the cancel.' };
  return { status: 'error', code: 'abandoned', error: `Nothing was written to this run for ${run.timeout_seconds} s.` };
}

/**
 * Does what falls due for running runs: it ends those past a deadline, passes cancels down, and sends progress that had
 * to wait. It needs no queue, so it works without Redis.
 */
@Injectable()
export class DueRuns {
  private readonly poll = new PollInterval(500, 1000);
  private readonly abandoned = counter('abandoned_runs_total', 'Runs that were ended because their timeout passed.');

  constructor(
    private readonly database: Database,
    private readonly texts: RunTexts,
    @Inject(SETTINGS) private readonly settings: Settings,
    sweeps: Sweeps,
  ) {
    sweeps.add('Abandoning lapsed runs', () => this.pass());
  }

  private async pass(): Promise<number> {
    const runs = await readDueRuns(this.database.main, RUNS_PER_PASS, this.settings.RUNFEED_CANCEL_GRACE_SECONDS);
    let hasMore = runs.length === RUNS_PER_PASS;
    for (const workspaceId of new Set(runs.map((run) => run.workspace_id))) {
      const own = runs.filter((run) => run.workspace_id === workspaceId);
      try {
        await this.serve({ principal: RUNFEED_ITSELF, workspaceId }, own);
        // A cancel makes the runs below due in turn.
        hasMore ||= own.some(({ due }) => due === 'cancel');
      } catch (error) {
        // A locked workspace waits for the next pass, and holds up no other.
        if (!wasRolledBack(error) && sqlStateOf(error) !== RUN_OVER) throw error;
      }
    }
    const waitMs = this.poll.after(runs.length > 0);
    return hasMore ? 0 : waitMs;
  }

  private async serve(writer: Writer, runs: DueRun[]): Promise<void> {
    const { main } = this.database;
    const dueFor = (what: DueRun['due']): DueRun[] => runs.filter(({ due }) => due === what);
    for (const run of dueFor('end')) await this.end(writer, run);

    const toCancel = dueFor('cancel').map(({ stored }) => outlineOf<RunEnvelope>(envelopeOfRow(stored)));
    const grace = this.settings.RUNFEED_CANCEL_GRACE_SECONDS;
    if (toCancel.length > 0) await requestCancels(main, writer, toCancel, INHERITED_CANCEL, grace, null);

    const withProgress = dueFor('progress').map(({ run_id }) => run_id);
    if (withProgress.length > 0) await sendDueProgress(main, writer.workspaceId, withProgress);
  }

  private async end(writer: Writer, { stored, now, channels, waiting }: DueRun): Promise<void> {
    const { main } = this.database;
    // One at a time, since labels take many times more memory as an object than as text.
    const run = JSON.parse(envelopeOfRow(stored)) as RunEnvelope;
    // A final event that is outdated is drafted again in the next pass.
    if ((await finishRun(main, finishDraft(writer, run, outcomeOf(run, waiting), now))) !== 'finished') return;
    if (!run.cancel_requested_at) this.abandoned.inc();
    if (channels.length > 0) await this.texts.end(await readEpoch(main), run.run_id);
  }
}
