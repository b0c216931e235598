// Workers share no state, and nothing is written to the job. They agree on a job's runs because each starts them under
// an idempotency key that it works out from the job alone: the first to ask makes the run, and the others get it.
import { createHash } from 'node:crypto';
import type { IQueueBackend, Job } from 'bullmq';
import type { LIMITS } from '../../protocol.js';
import type { RunFields } from '../../types.js';
import { nameOf, type Recorder, type ExtraFields } from '../recorder.js';

/** What any worker can know of a job, also of one in another queue. */
export type JobFacts<Data = unknown> = Pick<Job<Data>, 'queueName' | 'name' | 'id' | 'data'>;

/** A job, with the key and the time that tell it from any other. A custom id may be used again, but not at that time. */
export interface Member {
  identity: [key: string, timestamp: number];
  fields: RunFields;
}

/** No process renews a run while its job is delayed or waits for children, so it gets as long as its key lasts. */
const TIMEOUT_SECONDS: typeof LIMITS.idempotencySeconds = 86_400;

const MAX_ANCESTORS = 32;

export class Lineage {
  readonly #recorder: Recorder;
  readonly #backend: IQueueBackend;
  readonly #fieldsOf: ((job: JobFacts) => ExtraFields | undefined) | undefined;

  constructor(recorder: Recorder, backend: IQueueBackend, fieldsOf?: (job: JobFacts) => ExtraFields | undefined) {
    this.#recorder = recorder;
    this.#backend = backend;
    this.#fieldsOf = fieldsOf;
  }

  /** Gives the job's fields as they are now, before its processor can change the data. */
  memberOf(job: Job): Member {
    const { queueName, name, id } = job;
    return this.#member(`${job.queueQualifiedName}:${id}`, job.timestamp, { queueName, name, id, data: job.data });
  }

  /** Describes the job's first attempt. In a flow, this starts the runs of the jobs above it, which have yet to run. */
  async firstAttempt(member: Member, parentKey: string | undefined): Promise<RunFields> {
    let parentRunId: string | undefined;
    for (const ancestor of await this.#ancestors(parentKey)) {
      parentRunId = await this.runIdOf(attemptOf(ancestor, 1, parentRunId));
    }
    return attemptOf(member, 1, parentRunId);
  }

  /** Gives the id of the run, and starts it if no worker has. */
  async runIdOf(start: RunFields): Promise<string> {
    const run = { ...start, status: 'running' as const, sent_at: new Date().toISOString() };
    return (await this.#recorder.runfeed.record(run, { background: true })).run_id;
  }

  /** Reads them all before Runfeed is asked anything, since a job that has ended may soon be removed. Root first. */
  async #ancestors(parentKey: string | undefined): Promise<Member[]> {
    const ancestors: Member[] = [];
    for (let key = parentKey; key && ancestors.length < MAX_ANCESTORS;) {
      const { prefix, queueName, id } = this.#backend.parseNodeKey(key);
      const stored = await this.#backend.forQueue(queueName, prefix).getJobData(id);
      if (!stored) break;
      const data: unknown = JSON.parse(stored.data || '{}');
      ancestors.unshift(this.#member(key, stored.timestamp, { queueName, name: stored.name, id, data }));
      key = stored.parentKey;
    }
    return ancestors;
  }

  #member(key: string, timestamp: number, job: JobFacts): Member {
    const own = this.#recorder.guard(() => this.#fieldsOf?.(job));
    const labels = { queue: job.queueName, job_id: String(job.id), ...own?.labels };
    const name = nameOf(job.name || job.queueName);
    return {
      identity: [key, timestamp],
      fields: { source: 'bullmq', name, ...own, labels, timeout_seconds: TIMEOUT_SECONDS },
    };
  }
}

/** The key covers the fields too. Workers that disagree on them then get a run each, where Runfeed would refuse one. */
export function attemptOf({ identity, fields }: Member, attempt: number, parent_run_id: string | undefined): RunFields {
  const start = { ...fields, attempt, parent_run_id };
  const sorted = (_key: string, value: unknown): unknown =>
    value && typeof value === 'object' && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  const digest = createHash('sha256').update(JSON.stringify([identity, start], sorted));
  return { ...start, idempotency_key: `bullmq.${digest.digest('base64url')}` };
}
