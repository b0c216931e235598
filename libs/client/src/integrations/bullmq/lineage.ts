// Workers share no state, and nothing is written to the job. They agree on a job's runs because each starts them under
// an idempotency key that it works out from the job alone: the first to ask makes the run, and the others get it.
import { createHash } from 'node:crypto';
import type { Job } from 'bullmq';
import type { RunFields } from '../../types.js';
import { nameOf, type Recorder, type ExtraFields } from '../recorder.js';
import { keyOf, queueNameOf, type JobAddress, type ParentLink, type ReadJob } from './job-store.js';

/** What any worker can know of a job, also of one in another queue. */
export type JobFacts<Data = unknown> = Pick<Job<Data>, 'queueName' | 'name' | 'id' | 'data'>;

/** A job, with the address and the time that tell it from any other. A custom id may be used again, but not at that time. */
export interface Member {
  address: JobAddress;
  timestamp: number;
  fields: RunFields;
  parent?: ParentLink;
}

export type Ancestor = Member & { hasStarted: boolean };

/** The start of one attempt's run. */
export interface Start {
  member: Member;
  fields: RunFields & { attempt: number; idempotency_key: string };
  /** The idempotency keys by which a worker comes to this run: those of the runs above it, and then its own. */
  keys: string[];
}

/** A run that has been started. */
export type Started = Start & { id: string };

/** This is how long a killed worker's run goes on. It is part of every start, so all workers must give the same. */
export const TIMEOUT_SECONDS = 120;

const MAX_ANCESTORS = 32;

export class Lineage {
  readonly #recorder: Recorder;
  readonly #readJob: ReadJob;
  readonly #fieldsOf: ((job: JobFacts) => ExtraFields | undefined) | undefined;

  constructor(recorder: Recorder, readJob: ReadJob, fieldsOf?: (job: JobFacts) => ExtraFields | undefined) {
    this.#recorder = recorder;
    this.#readJob = readJob;
    this.#fieldsOf = fieldsOf;
  }

  /** Gives the job's fields as they are now, before its processor can change the data. */
  memberOf(job: Job): Member {
    const { queueName, name, id, timestamp } = job;
    const address = { queueKey: job.queueQualifiedName, id: String(id) };
    const fields = this.#fields({ queueName, name, id, data: job.data });
    return { address, timestamp, fields, parent: job.parent as ParentLink | undefined };
  }

  /** Reads the jobs above one in a flow, the nearest first. If that fails, the job is recorded without them. */
  async ancestorsOf(member: Member): Promise<Ancestor[]> {
    const ancestors: Ancestor[] = [];
    try {
      for (let address = member.parent; address && ancestors.length < MAX_ANCESTORS;) {
        const stored = await this.#readJob(address);
        if (!stored) break;
        const { name, timestamp, parent } = stored;
        const data: unknown = JSON.parse(stored.data || '{}');
        const fields = this.#fields({ queueName: queueNameOf(address), name, id: address.id, data });
        ancestors.push({ address, timestamp, fields, parent, hasStarted: Boolean(stored.attemptsStarted) });
        address = parent;
      }
      return ancestors;
    } catch (error) {
      this.#recorder.report(error);
      return [];
    }
  }

  #fields(job: JobFacts): RunFields {
    const own = this.#recorder.fields(() => this.#fieldsOf?.(job));
    const labels = { queue: job.queueName, job_id: String(job.id), ...own.labels };
    return { source: 'bullmq', name: nameOf(job.name || job.queueName), ...own, labels };
  }
}

/**
 * A first attempt's parent is the first attempt of the job above it, and a retry's is its own job's. The key covers the
 * fields too. Workers that disagree on them then get a run each, where Runfeed would refuse one.
 */
export function startOf(member: Member, attempt: number, parent?: Started): Start {
  const fields = { ...member.fields, timeout_seconds: TIMEOUT_SECONDS, attempt, parent_run_id: parent?.id };
  const sorted = (_key: string, value: unknown): unknown =>
    value && typeof value === 'object' && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  const identity = JSON.stringify([[keyOf(member.address), member.timestamp], fields], sorted);
  const idempotency_key = `bullmq.${createHash('sha256').update(identity).digest('base64url')}`;
  return { member, fields: { ...fields, idempotency_key }, keys: [...(parent?.keys ?? []), idempotency_key] };
}
