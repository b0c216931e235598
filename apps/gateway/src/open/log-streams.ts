import { Injectable } from '@nestjs/common';
import { readRunningRuns } from '#log';
import { Database } from '#postgres';
import {
  controlViewOf,
  LIMITS,
  oldestSeqOf,
  onOneLine,
  outlineAndFacetsOf,
  requestedViewOf,
  resolveStart,
  runJsonOf,
  shows,
  workspaceOf,
} from '#protocol';
import type { Facets, StreamQuery, StreamStart, View } from '#protocol';
import { Batcher, FairLimiter } from '#runtime';
import { ChangeSubscriber, HINTED_TYPES } from '../fanout/change-subscriber.js';
import { Subscriber, type SubscriberFactory } from '../fanout/subscriber.js';
import { cursorFrame, dataLines, joinParts, Payload, type Parts } from '../sse/frames.js';
import type { Admission, StreamPlan } from './stream-opener.js';

const ofEvents: SubscriberFactory = (...parts) => new Subscriber(...parts);
const ofChanges: SubscriberFactory = (...parts) => new ChangeSubscriber(...parts);

/** How many running runs the streams of a workspace read together. */
const SHARED_RUNS = 5000;

/** This is bounded because each stream that opens filters those runs without yielding to the event loop. */
const WELCOMES_AT_ONCE = 256;

interface ActiveRun {
  envelope: string;
  seq: number;
  facets: Facets;
  /** The run as JSON. It is built when the first stream needs it, and then shared. */
  json?: Buffer;
}

const jsonOf = (envelope: string): Buffer => Buffer.from(onOneLine(runJsonOf(envelope)));

function activeRunOf(envelope: string): ActiveRun {
  const [outline, facets] = outlineAndFacetsOf(envelope);
  return { envelope, seq: outline.seq, facets };
}

/** Plans the SSE streams that follow a log from the client's cursor. */
@Injectable()
export class LogStreams {
  /** Streams that open together share a read, and each applies its own view to it. */
  private readonly running = new Batcher<string | null, { runs: ActiveRun[]; hasMore: boolean }>({
    run: async (scopes) =>
      (await readRunningRuns(this.database.main, scopes, { limit: SHARED_RUNS })).map(({ envelopes, hasMore }) => ({
        runs: envelopes.map(activeRunOf),
        hasMore,
      })),
    keyOf: (scope) => scope ?? '',
    maxWeight: 20,
    spacingMs: 10,
  });
  private readonly welcomes = new FairLimiter({ of: 'streams that open', capacity: WELCOMES_AT_ONCE });

  constructor(private readonly database: Database) {}

  events(admission: Admission, query: StreamQuery, start: StreamStart): Promise<StreamPlan> {
    return this.plan(admission, query, start, requestedViewOf(admission.check.principal, query), ofEvents);
  }

  changes(admission: Admission, query: StreamQuery, start: StreamStart): Promise<StreamPlan> {
    const { principal } = admission.check;
    // A change hint does not name its workspace, so this stream must be about a single one.
    workspaceOf(principal, query.workspace);
    const view = requestedViewOf(principal, query, { type: HINTED_TYPES });
    return this.plan(admission, query, start, view, ofChanges);
  }

  control(admission: Admission, query: StreamQuery, start: StreamStart): Promise<StreamPlan> {
    const { principal } = admission.check;
    // A writer knows its runs by their seqs, so this stream too is about a single workspace.
    workspaceOf(principal, query.workspace);
    const withNoRuns = { ...admission, check: { ...admission.check, hasActiveRuns: false } };
    return this.plan(withNoRuns, query, start, controlViewOf(principal, query), ofEvents);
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
    const tenant = workspaceId ?? '';
    const planWith = (...welcome: Parts): StreamPlan => {
      const opening = Payload.opening(tenant, [cursorFrame(cursor), ...welcome]);
      return { view, cursor, opening, replays: true, create };
    };
    if (!query.control) return planWith();

    const fields = JSON.stringify({
      workspace_id: workspaceId,
      head_seq: bounds.head,
      oldest_seq: oldestSeqOf(bounds),
    });
    const welcome = (runs: Parts): StreamPlan =>
      planWith(
        `event: welcome\nid: ${cursor}\n`,
        ...dataLines([`${fields.slice(0, -1)},"active_runs":[`, ...runs, ']}']),
      );
    if (!check.hasActiveRuns) return welcome([]);
    return this.welcomes.run(tenant, async () => welcome(joinParts(await this.activeRuns(admission, view))));
  }

  /** Leaves out runs that started after the head. They arrive as events, and may be later than the key's revocation. */
  private async activeRuns({ workspaceId, bounds }: Admission, view: View): Promise<Parts> {
    const [through, limit] = [workspaceId === null ? undefined : bounds.head, LIMITS.pageItems];
    const { runs, hasMore } = await this.running.call(workspaceId);
    const shown = runs.filter((run) => run.seq <= (through ?? Infinity) && shows(view, run.facets)).slice(0, limit);
    if (!hasMore || shown.length === limit || shown.length === runs.length)
      return shown.map((run) => (run.json ??= jsonOf(run.envelope)));

    // Runs that this stream may not see have filled the shared read, so it needs one of its own.
    const wanted = { view: { ...view, follows: undefined }, through, limit };
    const [own] = await readRunningRuns(this.database.readerFor(workspaceId), [workspaceId], wanted);
    return own?.envelopes.map(jsonOf) ?? [];
  }
}
