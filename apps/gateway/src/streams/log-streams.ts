import { Injectable } from '@nestjs/common';
import { facetsOf, LIMITS, resolveStart, runOf, shows, viewOf, workspaceOf } from '#protocol';
import type { Run, RunEnvelope, StreamQuery, StreamStart, View } from '#protocol';
import { Batcher } from '#runtime';
import { Database, readActiveRuns } from '#store';
import { Subscriber, type SubscriberFactory } from '../fanout/subscriber.js';
import { controlFrame } from '../wire/frames.js';
import { ChangeSubscriber, HINTED_TYPES } from './change-subscriber.js';
import type { Admission, StreamPlan } from './stream-plan.js';

const ofEvents: SubscriberFactory = (...parts) => new Subscriber(...parts);
const ofChanges: SubscriberFactory = (...parts) => new ChangeSubscriber(...parts);

/** Plans the streams that follow a log from the client's cursor. */
@Injectable()
export class LogStreams {
  /** Streams that open together share a read, and each applies its own view to it. */
  private readonly running = new Batcher<string | null, RunEnvelope[]>({
    run: (scopes) => readActiveRuns(this.database.main, scopes),
    keyOf: (scope) => scope ?? '',
    maxWeight: 20,
    spacingMs: 10,
  });

  constructor(private readonly database: Database) {}

  events(admission: Admission, query: StreamQuery, start: StreamStart): Promise<StreamPlan> {
    return this.plan(admission, query, start, viewOf(admission.check.principal, query), ofEvents);
  }

  changes(admission: Admission, query: StreamQuery, start: StreamStart): Promise<StreamPlan> {
    const { principal } = admission.check;
    // A hint does not name its workspace, so the stream must.
    workspaceOf(principal, query.workspace);
    return this.plan(admission, query, start, viewOf(principal, query, { type: HINTED_TYPES }), ofChanges);
  }

  private async plan(
    admission: Admission,
    query: StreamQuery,
    start: StreamStart,
    view: View,
    create: SubscriberFactory,
  ): Promise<StreamPlan> {
    const { workspaceId, bounds, check } = admission;
    const cursor = resolveStart(start, bounds);
    let opening = `id: ${cursor}\n\n`;
    if (query.control) {
      opening += controlFrame('welcome', cursor, {
        workspace_id: workspaceId,
        head_seq: bounds.head,
        oldest_seq: bounds.floor + 1,
        active_runs: check.hasActiveRuns ? await this.activeRuns(admission, view) : [],
      });
    }
    return { view, cursor, opening, replays: true, create };
  }

  /** A run that started after the head comes as an event, and may follow the key's revocation. */
  private async activeRuns({ workspaceId, bounds }: Admission, view: View): Promise<Run[]> {
    return (await this.running.call(workspaceId))
      .filter((run) => (workspaceId === null || run.seq <= bounds.head) && shows(view, facetsOf(run)))
      .slice(0, LIMITS.pageItems)
      .map(runOf);
  }
}
