import { Injectable, type OnModuleDestroy } from '@nestjs/common';
import { dropJob, finishJob, withJobLease, type JobEntity } from '#jobs';
import { Database, DatabaseUnavailable } from '#postgres';
import { Problem, runDraft, type RunInput } from '#protocol';
import { bindArguments, Catalog, QueryRunner, runRecord, type Permit, type Result } from '#saved-queries';
import { Clearance, creatorOf } from './clearance.js';
import { placeOf, sinkFailed, type Sink } from './destinations.js';
import { readExport, type Attempt, type ExportRow, type ExportRunInput } from './export-store.js';
import { RunExporter } from './runs/run-exporter.js';
import { discard, Sinks } from './sinks.js';

/** An attempt ends with no record only if its worker or PostgreSQL goes away. */
const MAX_ATTEMPTS = 5;

function checkAttempts({ number }: Attempt): void {
  if (number > MAX_ATTEMPTS) throw new Problem('unavailable', `It was cut off ${MAX_ATTEMPTS} times, and is given up.`);
}

/** Any other error leaves no record, and the job is run again. */
const isRefusal = (error: unknown): error is Problem =>
  error instanceof Problem && !(error instanceof DatabaseUnavailable);

/** Runs exports. A run's record and the end of its job are one commit, so each job gives one run. */
@Injectable()
export class Exporter implements OnModuleDestroy {
  private readonly stopping = new AbortController();

  constructor(
    private readonly database: Database,
    private readonly catalog: Catalog,
    private readonly runner: QueryRunner,
    private readonly sinks: Sinks,
    private readonly runExporter: RunExporter,
  ) {}

  onModuleDestroy(): void {
    this.stopping.abort();
  }

  async run({ id: runId, input }: JobEntity): Promise<void> {
    const { main } = this.database;
    const { export_id, at } = input as ExportRunInput;
    const spec = await readExport(main, export_id);
    if (!spec) return dropJob(main, runId);
    await withJobLease(main, runId, (number, lease) => {
      const attempt = { runId, number, spec, at: new Date(at), lease };
      return spec.query === null ? this.exportRuns(attempt) : this.exportQuery(attempt, spec.query);
    });
  }

  private async exportRuns(attempt: Attempt): Promise<void> {
    const [written, startedAt] = [{ rows: 0, place: placeOf(attempt.spec, attempt.at) }, new Date()];
    const lease = AbortSignal.any([attempt.lease, this.stopping.signal]);
    let outcome: RunInput = { status: 'success' };
    try {
      checkAttempts(attempt);
      await this.runExporter.export({ ...attempt, lease }, written);
    } catch (error) {
      // Nothing is recorded, so the job stays and is run again.
      if (lease.aborted) return;
      if (!isRefusal(error)) throw error;
      // A refusal names keys and folders, so only admins see its record.
      const visible_to = error.code === 'unavailable' ? undefined : [];
      outcome = { status: 'error', code: error.code, error: error.message, visible_to };
    }
    const times = { started_at: startedAt.toISOString(), duration_ms: Date.now() - startedAt.getTime() };
    await this.commitRecord(attempt, written.place, {
      source: 'export',
      kind: 'runs',
      rows: written.rows,
      ...times,
      ...outcome,
    });
  }

  private async exportQuery(attempt: Attempt, query: string): Promise<void> {
    const { runId, number, spec, at, lease } = attempt;
    const place = placeOf(spec, at);
    let sink: Sink | undefined;
    let reachedRunner = false;
    let recorded = false;
    const record = async (run: RunInput): Promise<void> => {
      if (sink) await discard(sink, runId);
      // Nothing is recorded, so the job stays and is run again.
      if (run.status !== 'success' && (this.stopping.signal.aborted || lease.aborted)) return;
      await this.commitRecord(attempt, place, run);
      recorded = true;
    };

    try {
      const opened = (sink = await this.sinks.for(place, spec.format, runId, number));
      checkAttempts(attempt);
      const permit = await this.authorize(spec);
      const bound = bindArguments(permit.query.params, spec.params);
      reachedRunner = true;
      await this.runner.run(permit, bound, {
        source: 'export',
        format: spec.format,
        bom: spec.bom,
        signal: lease,
        write: (text) => opened.write(text).catch(sinkFailed),
        finish: (result) => this.publish(attempt, opened, result),
        record,
      });
    } catch (error) {
      // The export's key may not be allowed to see that query, so only admins see this record.
      if (isRefusal(error) && !reachedRunner) return record({ ...runRecord('export', query, error), visible_to: [] });
      if (!recorded || !isRefusal(error)) throw error;
    }
  }

  private authorize(spec: ExportRow): Promise<Permit> {
    return new Clearance(this.database.main, this.catalog).permit(spec);
  }

  private async publish({ spec, lease }: Attempt, sink: Sink, { truncated, rowCount }: Result): Promise<void> {
    if (truncated) {
      throw new Problem(
        'too_large',
        `The result has more than ${rowCount} rows, so nothing was written. Raise max_rows.`,
      );
    }
    // The query may have run for minutes, so the permission is checked again.
    await this.authorize(spec);
    lease.throwIfAborted();
    await sink.commit().catch(sinkFailed);
  }

  private commitRecord({ runId, spec }: Attempt, place: string, run: RunInput): Promise<void> {
    const writer = { principal: creatorOf(spec), workspaceId: spec.workspace_id };
    const about = { name: spec.name, key_name: spec.key_name, labels: { destination: place, export_id: spec.id } };
    return finishJob(this.database.main, runId, runDraft(writer, { ...run, ...about }, runId));
  }
}
