import { Injectable } from '@nestjs/common';
import type { Job as QueuedJob, Queue } from 'bullmq';
import { isPassing, type Draft, type Job } from '#protocol';
import { gauge } from '#runtime';
import { claimDueJobs, countJobs, Database, failJob, finishJob, JobEntity } from '#store';
import { Erasure } from '../erasure/erasure.js';
import type { QueueDefinition } from '../queues/job-queues.js';

const depth = gauge('jobs', 'Background work that is not done.', 'kind', 'state');

const JOBS_PER_DISPATCH = 100;

/** Does a job's work, which must be safe to repeat, and gives the event that says it is done. */
type Handler = (job: JobEntity) => Promise<Draft>;

/** Runs the rows of the table `jobs` through BullMQ. The row is the truth, so a wiped Redis only delays its job. */
@Injectable()
export class StoredJobs implements QueueDefinition {
  readonly name = 'jobs';
  readonly concurrency = 2;
  private readonly handlers: Record<Job['kind'], Handler>;

  constructor(
    private readonly database: Database,
    erasure: Erasure,
  ) {
    this.handlers = {
      erase_subject: (job) => erasure.eraseSubject(job),
      purge_workspace: (job) => erasure.purgeWorkspace(job),
    };
  }

  readonly process = async ({ id = '' }: QueuedJob<unknown>): Promise<void> => {
    const job = await this.database.withEntities((entities) => entities.findOneBy(JobEntity, { id, state: 'pending' }));
    if (!job) return;
    try {
      await finishJob(this.database.main, id, await this.handlers[job.kind](job));
    } catch (error) {
      // An outage is not the job's fault, and brings it no closer to being dead.
      if (!isPassing(error)) await failJob(this.database.main, id, String(error));
      throw error;
    }
  };

  async restore(queue: Queue): Promise<void> {
    const kinds = Object.keys(this.handlers);
    const counts = await countJobs(this.database.main);
    for (const kind of kinds) for (const state of ['pending', 'dead']) depth.set({ kind, state }, 0);
    for (const { kind, state, count } of counts) depth.set({ kind, state }, count);
    if (counts.length === 0) return;

    // Only kinds that this release knows: during a rolling update, a newer worker takes the rest.
    const due = await claimDueJobs(this.database.main, kinds, JOBS_PER_DISPATCH);
    await queue.addBulk(due.map(({ id, kind }) => ({ name: kind, data: {}, opts: { jobId: id } })));
  }
}
