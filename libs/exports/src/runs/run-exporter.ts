import { Injectable } from '@nestjs/common';
import { History } from '#history';
import { Database } from '#postgres';
import { viewOf } from '#protocol';
import { Catalog } from '#saved-queries';
import { Clearance } from '../clearance.js';
import { placeOf, sinkFailed } from '../destinations.js';
import type { Attempt } from '../export-store.js';
import { discard, Sinks } from '../sinks.js';
import { closeFile, isOpen, openFile, type OpenFile } from './export-cursor.js';
import { writeRuns } from './run-file.js';

export interface Written {
  rows: number;
  /** Of the last file. */
  place: string;
}

/** Writes the files of a scheduled export of runs. */
@Injectable()
export class RunExporter {
  constructor(
    private readonly database: Database,
    private readonly catalog: Catalog,
    private readonly history: History,
    private readonly sinks: Sinks,
  ) {}

  /** Completes any file that another job has left open, and then this job's own. It updates `written` for the job's record. */
  async export(attempt: Attempt, written: Written): Promise<void> {
    const { runId, spec, at } = attempt;
    const { main } = this.database;
    // This check comes first, so that a refused run leaves no file open for the next run to write.
    await this.authorize(attempt);
    for (let file; (file = await openFile(main, spec.id, runId, at));) {
      written.place = placeOf(spec, file.at);
      written.rows += await this.write(attempt, file, written.place);
      await closeFile(main, spec.id, file);
      if (file.run_id === runId) return;
    }
  }

  private authorize({ spec }: Attempt) {
    return new Clearance(this.database.main, this.catalog).reader(spec);
  }

  /** Returns the number of runs, which is 0 if another job was quicker with this file. */
  private async write(attempt: Attempt, file: OpenFile, place: string): Promise<number> {
    const { runId, number, spec, lease } = attempt;
    const view = viewOf(await this.authorize(attempt), spec.runs?.filter ?? {});
    const pieces = this.history.exportRange({ workspaceId: spec.workspace_id, view, ...file }, lease);
    const sink = await this.sinks.for(place, spec.format, runId, number);
    try {
      const rows = await writeRuns(pieces, spec, (text) => sink.write(text).catch(sinkFailed));
      // Writing may have taken minutes, so the permission is checked again.
      await this.authorize(attempt);
      if (!(await isOpen(this.database.main, spec.id, file))) return 0;
      lease.throwIfAborted();
      await sink.commit().catch(sinkFailed);
      return rows;
    } finally {
      await discard(sink, runId);
    }
  }
}
