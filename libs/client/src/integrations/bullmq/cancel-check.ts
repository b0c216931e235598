import type { Job } from 'bullmq';
import { sleep } from '../../transport.js';

/** Holds a job back for a short time, until Runfeed has said whether it was cancelled while it waited. */
export class CancelCheck {
  readonly #limitMs: number;
  /** How many answers have outlasted the limit and are still to come. While there are any, no job waits. */
  #overdue = 0;

  constructor(limitMs: number) {
    if (!(limitMs >= 0)) throw new RangeError('cancelCheckMs must be a number, 0 or more.');
    this.#limitMs = limitMs;
  }

  /** `answer` must not reject. */
  async waitFor(answer: Promise<unknown>): Promise<void> {
    if (this.#overdue > 0) return;
    const answered = new AbortController();
    void answer.then(() => answered.abort());
    await sleep(this.#limitMs, answered.signal);
    if (answered.signal.aborted) return;
    this.#overdue++;
    void answer.then(() => this.#overdue--);
  }
}

/** Whether the job is the parent of a flow. Such a job never has the whole number that a queue gives as an id. */
export async function hasChildren(job: Job): Promise<boolean> {
  if (/^\d+$/.test(job.id ?? '')) return false;
  const counts = await job.getDependenciesCount().catch(() => ({}));
  return Object.values(counts).some(Boolean);
}
