import { Module } from '@nestjs/common';
import { StoredJobs } from '#jobs';
import type { Table } from '#postgres';
import { DeletedRuns, RUN_TABLES } from './cleanup.js';
import { RunControlController } from './control/control.controller.js';
import { Handover } from './control/handover.js';
import { RunControl } from './control/run-control.js';
import { DueRuns } from './due-runs.js';
import { LongRunsController, RunLanesController } from './long-runs.controller.js';
import { RunParts } from './run-parts.js';
import { RunFinder } from './run-store.js';
import { RunWrites } from './run-writes.js';
import { Sealer } from './seals/sealer.js';
import { takeOffParts } from './take-off.js';
import { Deltas } from './text/deltas.js';
import { RunTexts, runTextsProvider } from './text/run-texts.js';

export { checkAbility, RunControl } from './control/run-control.js';
export { showsContent } from './run-life.js';
export { canonicalJson, partJson, RunParts } from './run-parts.js';
export * from './stream-reads.js';
export { topicOf } from './text/redis-keys.js';
export { RunSignals, type SignalListener } from './text/run-signals.js';
export { RunTexts, type TextPiece } from './text/run-texts.js';
export { joinText, TextOrder } from './text/text-order.js';

/** The text of running runs, which the core, the gateway and the worker all use. */
@Module({ providers: [runTextsProvider], exports: [RunTexts] })
export class RunTextsModule {}

@Module({
  imports: [RunTextsModule],
  controllers: [LongRunsController, RunLanesController, RunControlController],
  providers: [RunFinder, RunWrites, Deltas, RunParts, RunControl, Handover],
  exports: [RunFinder, RunWrites, RunParts, RunControl],
})
export class LongRunsCoreModule {}

const notPurged = 'Deleting a run sets run_deleted in its long run, and DeletedRuns then deletes these rows.';

@Module({ imports: [RunTextsModule], providers: [Sealer, DueRuns, DeletedRuns] })
export class LongRunsWorkerModule {
  static readonly tables: Table[] = RUN_TABLES.map((name) => ({
    name,
    notPurged,
    takeOff: name === 'long_runs' ? takeOffParts : undefined,
  }));

  constructor(jobs: StoredJobs, sealer: Sealer) {
    // Seals have a queue of their own, so that none waits for a long erasure.
    jobs.add({ name: 'seals', slots: 6, overdueSeconds: 10, handlers: { seal_run: (job) => sealer.seal(job) } });
  }
}
