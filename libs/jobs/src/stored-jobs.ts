import { Injectable } from '@nestjs/common';
import { Database } from '#postgres';
import { isTransient, type Job } from '#protocol';
import { FairLimiter, gauge, PollInterval, Sweeps } from '#runtime';
import { Dispatcher, type DueJob } from './dispatcher.js';
import { countJobs, failJob, takeDueJobs, readPendingJob, type JobEntity } from './job-table.js';
import type { QueueDefinition } from './open-queue.js';

const depth = gauge('jobs', 'Background work that is not done.', 'kind', 'state');

const JOBS_PER_KIND = 500;
const JOBS_PER_WORKSPACE = 100;

/** Does a job's work, which must be safe to repeat, and removes its row in the commit that ends it. */
type Handler = (job: JobEntity) => Promise<void>;

interface JobQueue {
  name: string;
  /** How many of its jobs a worker runs at once. */
  slots: number;
  /** For jobs that come and go all the time: the metric counts one as pending only after this long. */
  overdueSeconds?: number;
  handlers: Partial<Record<Job['kind'], Handler>>;
}

/** Runs the rows of the table `background_jobs`. A feature adds a queue, with a handler for each of its kinds. */
@Injectable()
export class StoredJobs {
  private readonly counting = new PollInterval(1000, 5000);
  private readonly definitions: QueueDefinition[] = [];
  /** Only these kinds are taken, so during a rolling update a newer worker gets the kinds that only it knows. */
  private readonly byKind = new Map<string, JobQueue>();

  constructor(
    private readonly database: Database,
    dispatcher: Dispatcher,
    sweeps: Sweeps,
  ) {
    dispatcher.add({ name: 'Dispatching jobs', queues: this.definitions, takeDue: () => this.takeDue() });
    sweeps.add('Counting jobs', () => this.count());
  }

  /**
   * BullMQ is first come, first served, so a queue takes far more jobs than it has slots and shares the slots fairly
   * among workspaces. A job that does not get a slot soon is dropped, and is dispatched again, perhaps to another
   * worker.
   */
  add(queue: JobQueue): void {
    const slots = new FairLimiter({ of: 'jobs', capacity: queue.slots, maxWaiting: 200, maxWaitMs: 3000 });
    const process: QueueDefinition['process'] = async ({ id = '', data }, closing) => {
      const { workspace } = data as { workspace: string };
      const slot = await slots.acquire(workspace, { signal: closing }).catch(() => undefined);
      if (slot) await this.run(id, queue).finally(slot.release);
    };
    this.definitions.push({ name: queue.name, concurrency: 2000, process });
    for (const kind of Object.keys(queue.handlers)) this.byKind.set(kind, queue);
  }

  private async takeDue(): Promise<{ jobs: DueJob[] }> {
    const due = await takeDueJobs(this.database.main, [...this.byKind.keys()], JOBS_PER_KIND, JOBS_PER_WORKSPACE);
    const queueOf = (kind: string): string => this.byKind.get(kind)?.name ?? '';
    return {
      jobs: due.map(({ id, kind, workspace }) => ({ queue: queueOf(kind), name: kind, id, data: { workspace } })),
    };
  }

  private async run(id: string, { handlers }: JobQueue): Promise<void> {
    const job = await readPendingJob(this.database.main, id);
    if (!job) return;
    try {
      await handlers[job.kind]?.(job);
    } catch (error) {
      // An outage is not the job's fault, so it does not count as a failed attempt.
      if (!isTransient(error)) await failJob(this.database.main, id, String(error));
      throw error;
    }
  }

  private async count(): Promise<number> {
    const kinds = [...this.byKind.keys()];
    const seconds = Array.from(this.byKind.values(), (queue) => queue.overdueSeconds ?? 0);
    const counts = await countJobs(this.database.main, kinds, seconds);
    for (const kind of kinds) for (const state of ['pending', 'dead']) depth.set({ kind, state }, 0);
    for (const { kind, state, count } of counts) depth.set({ kind, state }, count);
    return this.counting.after(counts.some(({ count }) => count > 0));
  }
}
