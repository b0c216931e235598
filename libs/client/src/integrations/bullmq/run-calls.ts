import { pauseUnlessExiting } from '../../background.js';
import { hasStatus, isTransient } from '../../errors.js';
import { Lane } from '../../lane.js';
import type { HandoverReply, TakeInput, WaitInput } from '../../protocol.js';
import { backoffMs } from '../../transport.js';
import type { RunFields, RunOutcome } from '../../types.js';
import type { Recorder } from '../recorder.js';

const REQUESTS_IN_FLIGHT = 32;
/** A 500 may be caused by the request itself, so it is not sent for ever. */
const TRIES_AFTER_500 = 5;

/** Calls about runs of which this process may hold no handle. Each is safe to repeat, and outlasts an outage. */
export class RunCalls {
  readonly #recorder: Recorder;
  readonly #lane = new Lane(REQUESTS_IN_FLIGHT);

  constructor(recorder: Recorder) {
    this.#recorder = recorder;
  }

  /** Gives the id of the run, and starts it if no worker has. */
  async start(fields: RunFields): Promise<string> {
    const run = { ...fields, status: 'running' as const, sent_at: new Date().toISOString() };
    return (await this.#recorder.runfeed.record(run, { background: true })).run_id;
  }

  wait(id: string, input: WaitInput): Promise<HandoverReply> {
    return this.#post(id, 'wait', input);
  }

  take(id: string, input: TakeInput): Promise<HandoverReply> {
    return this.#post(id, 'take', input);
  }

  /** A run that is already over stays as it is. */
  async finish(id: string, outcome: RunOutcome): Promise<void> {
    await this.#post(id, 'finish', outcome).catch(unlessOver);
  }

  async cancel(id: string, reason: string | undefined): Promise<void> {
    await this.#post(id, 'cancel', { reason }).catch(unlessOver);
  }

  async #post<Reply>(id: string, route: string, body: object): Promise<Reply> {
    const { runfeed, closed } = this.#recorder;
    const request = () => runfeed.request<Reply>('POST', `/v1/runs/${id}/${route}`, { body });
    for (let failures = 0; ; failures++) {
      try {
        return await this.#lane.run(request, Infinity);
      } catch (error) {
        if (!isTransient(error) || (hasStatus(error, 500) && failures >= TRIES_AFTER_500)) throw error;
        if (!(await pauseUnlessExiting(backoffMs(failures, error, 50), closed)) || closed.aborted) throw error;
      }
    }
  }
}

function unlessOver(refusal: unknown): void {
  if (!hasStatus(refusal, 409)) throw refusal;
}
