// Judges events by their runs, for the readers whose view follows runs. No other reader comes here.
import { createHash } from 'node:crypto';
import { LIMIT_READ, type Pool } from '#postgres';
import { envelopeOfRow, isFixed, outlineAndFacetsOf, shows, verdictOf, WHILE_RUNNING_TYPES } from '#protocol';
import type { Facets, RunQuestion, RunRow, View } from '#protocol';
import { Batcher, FairCache } from '#runtime';
import { RUN_ROW } from '../runs/run-sql.js';
import type { EventOutline } from './channel.js';

const CACHE_BYTES = 16 * 1024 * 1024;

const READ_RUNS = `
  select case question when 'run' then (select ${RUN_ROW} from runfeed.find_run(asked.id)) end as run,
    case question when 'start' then (
      select envelope from runfeed.events where run_id = asked.id and type = 'run.started' limit 1) end as envelope
  from unnest($1::uuid[], $2::text[]) with ordinality asked (id, question, n) order by n`;

interface Lookup {
  tenant: string;
  runId: string;
  question: RunQuestion;
}

/** `hidden` means that the reader gets `run.hidden` in place of the event. */
export type Verdict = boolean | 'hidden';

/** The log that a reader follows. Its epoch changes at a recovery, after which a run may end in another way. */
interface FollowedLog {
  readonly epoch: string;
  readonly workspaceId: string | null;
}

/** Holds what a process knows of who sees which run. Readers that ask at the same time share a statement. */
export class RunVerdicts {
  readonly known = new FairCache<boolean>(CACHE_BYTES);
  readonly lookups = new Batcher<Lookup, Facets | undefined>({
    run: (lookups) => this.read(lookups),
    keyOf: ({ runId, question }) => question + runId,
    // This many of the largest envelopes are 16 MiB.
    maxWeight: 256,
    tenants: { of: (lookup) => lookup.tenant, maxWeight: 64 },
    spacingMs: 2,
  });

  constructor(private readonly db: Pool) {}

  /** Gives nothing for a view that `shows` decides alone. */
  judgeOf(view: View, log: FollowedLog): RunJudge | undefined {
    return view.follows && new RunJudge(this, view, view.follows.runs, log);
  }

  private async read(lookups: Lookup[]): Promise<(Facets | undefined)[]> {
    const values = [lookups.map(({ runId }) => runId), lookups.map(({ question }) => question)];
    const rows = await this.db.query<{ run: RunRow | null; envelope: string | null }>(READ_RUNS, values, {
      first: LIMIT_READ,
    });
    return rows
      .map(({ run, envelope }) => (run ? envelopeOfRow(run) : envelope))
      .map((envelope) => (envelope === null ? undefined : outlineAndFacetsOf(envelope)[1]));
  }
}

/**
 * Judges events for one reader. Only answers that cannot change are remembered: whether it sees a run while that runs,
 * and whether it sees the run for good. Readers with the same subjects and filter share them.
 */
export class RunJudge {
  private readonly reader: string;
  private readonly isFixed: boolean;

  constructor(
    private readonly shared: RunVerdicts,
    private readonly view: View,
    private readonly runs: View,
    private readonly log: FollowedLog,
  ) {
    this.reader = createHash('sha256').update(JSON.stringify(runs)).digest('base64');
    this.isFixed = runs.conditions.every(isFixed);
  }

  /** Gives `undefined` if the event's run must be read first. */
  peek(event: EventOutline): Verdict | undefined {
    const question = this.questionOf(event);
    return typeof question === 'boolean' ? question : this.recall(question, event.facets);
  }

  /** Gives each event's verdict, and reads the runs that it has to. */
  judge(events: readonly EventOutline[]): Promise<Verdict[]> {
    return Promise.all(
      events.map(async (event) => {
        const question = this.questionOf(event);
        if (typeof question === 'boolean') return question;
        return this.recall(question, event.facets) ?? this.ask(question, event.facets.run_id ?? '');
      }),
    );
  }

  private questionOf({ facets, isOfLongRun }: EventOutline): boolean | RunQuestion {
    const question = verdictOf(this.view, facets);
    // A run that was recorded as finished had no start, so it need not be read.
    return question === 'start' && !isOfLongRun ? false : question;
  }

  private recall(question: RunQuestion, { type, run_id = '' }: Facets): Verdict | undefined {
    const seen = (when: 'running' | 'always'): boolean | undefined => this.shared.known.get(this.keyOf(when, run_id));
    if (question === 'start') return seen('running') && 'hidden';
    return seen('always') ?? (WHILE_RUNNING_TYPES.includes(type) ? seen('running') : undefined);
  }

  private async ask(question: RunQuestion, runId: string): Promise<Verdict> {
    const tenant = this.log.workspaceId ?? '';
    // The keys are made first, so that what is read before a recovery is not remembered after it.
    const [running, always] = [this.keyOf('running', runId), this.keyOf('always', runId)];
    const run = await this.shared.lookups.call({ tenant, runId, question });
    if (!run) return false;
    const isSeen = shows(this.runs, run);
    this.shared.known.set(tenant, run.status === 'running' && !this.isFixed ? running : always, isSeen);
    if (question === 'start') this.shared.known.set(tenant, always, false);
    return isSeen && (question === 'run' || 'hidden');
  }

  private keyOf(when: 'running' | 'always', runId: string): string {
    return `${this.log.epoch}${this.reader}${when}${runId}`;
  }
}
