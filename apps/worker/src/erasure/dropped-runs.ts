import { Injectable } from '@nestjs/common';
import { Database, purgeDroppedRuns, readDroppedRuns, readEpoch } from '#store';
import { RunTexts } from '#streams';
import { redisIsAway } from './stream-cutter.js';

/** Removes the text, steps and frames of runs that have left history, by retention, erasure or a workspace's deletion. */
@Injectable()
export class DroppedRuns {
  constructor(
    private readonly database: Database,
    private readonly texts: RunTexts,
  ) {}

  /** `null` is all workspaces. */
  async purge(workspaceId: string | null): Promise<void> {
    const { main } = this.database;
    for (let runs; (runs = await readDroppedRuns(main, workspaceId)).length > 0;) {
      const epoch = await readEpoch(main);
      const withText = runs.filter(({ hadText }) => hadText);
      await Promise.all(withText.map(({ id }) => this.texts.remove(epoch, id))).catch(redisIsAway);
      await purgeDroppedRuns(
        main,
        runs.map(({ id }) => id),
      );
    }
  }
}
