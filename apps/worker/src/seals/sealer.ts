import { Inject, Injectable } from '@nestjs/common';
import { counter, SETTINGS, type Settings } from '#runtime';
import { Database, dropJob, postponeJob, readSealInput, sealRun } from '#store';
import { draftRevisionApart } from './revision-thread.js';

const attempts = counter('seals_total', 'Attempts to seal a run, by how they ended.', 'outcome');

/** After these the job is left for its next dispatch, so a run that keeps changing holds no worker. */
const TRIES_IN_A_ROW = 3;

/** Translates a run that is over, and seals the result if the run has not changed meanwhile. */
@Injectable()
export class Sealer {
  constructor(
    private readonly database: Database,
    @Inject(SETTINGS) private readonly settings: Settings,
  ) {}

  async seal(runId: string): Promise<void> {
    const { main } = this.database;
    for (let tries = 0; tries < TRIES_IN_A_ROW; tries++) {
      const input = await readSealInput(main, runId);
      if (!input) return dropJob(main, runId);
      const { degraded, batches } = await draftRevisionApart(input);
      const graceLeft = this.settings.RUNFEED_SEAL_GRACE_SECONDS - input.quietSeconds;
      if (degraded && graceLeft > 0) return postponeJob(main, runId, Math.min(graceLeft, 1));

      const outcome = await sealRun(main, input, batches);
      attempts.inc({ outcome: outcome === 'sealed' && degraded ? 'degraded' : outcome });
      if (outcome !== 'moved') return;
    }
  }
}
