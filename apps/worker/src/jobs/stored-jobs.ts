import type { Job as QueuedJob, Queue } from 'bullmq';
import { isPassing, type Job } from '#protocol';
import { gauge } from '#runtime';
import { claimDueJobs, countJobs, failJob, JobEntity, type Database } from '#store';
import type { QueueDefinition } from '../queues/open-queue.js';

const depth = gauge('jobs', 'Background work that is not done.', 'kind', 'state');

const JOBS_PER_DISPATCH = 500;
const COUNT_EVERY_MS = 1000;

/** Does a job's work, which must be safe to repeat, and removes its row in the commit that ends it. */
type Handler = (job: JobEntity) => Promise<void>;

/** Runs some kinds of the table `jobs` through a BullMQ queue. The row is the truth, so a wiped Redis only delays it. */
export class StoredJobs implements QueueDefinition {
  readonly restoreEveryMs = 0;
  private countedAt = -Infinity;

  constructor(
    readonly name: string,
    readonly concurrency: number,
    private readonly database: Database,
    private readonly handlers: Partial<Record<Job['kind'], Handler>>,
  ) {}

  readonly process = async ({ id = '' }: QueuedJob<unknown>): Promise<void> => {
    const job = await this.database.withEntities((entities) => entities.findOneBy(JobEntity, { id, state: 'pending' }));
    if (!job) return;
    try {
      await this.handlers[job.kind]?.(job);
    } catch (error) {
      // An outage is not the job's fault, and brings it no closer to being dead.
      if (!isPassing(error)) await failJob(this.database.main, id, String(error));
      throw error;
    }
  };

  async restore(queue: Queue): Promise<void> {
    // Only kinds that this release knows: during a rolling update, a newer worker takes the rest.
    const kinds = Object.keys(this.handlers);
    const due = await claimDueJobs(this.database.main, kinds, JOBS_PER_DISPATCH);
    if (due.length > 0) await queue.addBulk(due.map(({ id, kind }) => ({ name: kind, data: {}, opts: { jobId: id } })));

    if (performance.now() - this.countedAt < COUNT_EVERY_MS) return;
    this.countedAt = performance.now();
    const counts = await countJobs(this.database.main, kinds);
    for (const kind of kinds) for (const state of ['pending', 'dead']) depth.set({ kind, state }, 0);
    for (const { kind, state, count } of counts) depth.set({ kind, state }, count);
  }
}
