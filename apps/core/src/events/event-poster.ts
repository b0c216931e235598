import { Injectable } from '@nestjs/common';
import { eventDraft, viewOf, type EventInput, type RunAudience } from '#protocol';
import { Database, readRunAudiences } from '#store';
import { runNotFound } from '../runs/run-history.js';
import { LogWriter, type WriteContext } from '../writes/log-writer.js';

const runIdOf = (event: EventInput): string | undefined =>
  event.type === 'change' ? undefined : (event.run_id ?? undefined);

@Injectable()
export class EventPoster {
  constructor(
    private readonly writer: LogWriter,
    private readonly database: Database,
  ) {}

  async post(context: WriteContext, input: EventInput | EventInput[]): Promise<string> {
    const runIds = [input].flat().flatMap((event) => runIdOf(event) ?? []);
    const runs =
      runIds.length === 0
        ? new Map<string, RunAudience>()
        : await readRunAudiences(this.database.main, context.workspaceId, viewOf(context.principal), runIds);

    return this.writer.write(context, input, (event) => {
      const runId = runIdOf(event);
      const run = runId === undefined ? undefined : runs.get(runId);
      if (runId !== undefined && !run) throw runNotFound(Array.isArray(input) ? input.indexOf(event) : undefined);
      return eventDraft(context, event, run);
    });
  }
}
