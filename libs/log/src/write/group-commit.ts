// How writes share a commit. The committer and the appender of staged rows both form their groups here.
import type { WriteOutcome, WriteRequest } from './append.js';
import type { Pacer } from './pacer.js';

const MAX_GROUP_WEIGHT = 1000;

/** Keeps the reply of `append`, which has an entry for each workspace, within a few KiB. */
const MAX_GROUP_REQUESTS = 256;

/** A request's events, or its size in units of 4 KiB if that is more. */
export function weightOf({ drafts }: WriteRequest): number {
  let characters = 0;
  for (const draft of drafts) characters += draft.body.length;
  return Math.max(drafts.length, Math.ceil(characters / 4096));
}

/** The requests of one call of `append`. */
export class Group<Request extends WriteRequest> {
  readonly requests: Request[] = [];
  private readonly claims = new Set<string>();
  private weight = 0;

  /** Refuses a request if the group is full or has the same claim, since a retry must find the original committed. */
  add(request: Request): boolean {
    const weight = this.weight + weightOf(request);
    const isFull = this.requests.length === MAX_GROUP_REQUESTS || weight > MAX_GROUP_WEIGHT;
    const repeats = request.claims.some(({ claim }) => this.claims.has(claim));
    if (this.requests.length > 0 && (isFull || repeats)) return false;
    for (const { claim } of request.claims) this.claims.add(claim);
    this.requests.push(request);
    this.weight = weight;
    return true;
  }
}

export type SettledOutcome = Exclude<WriteOutcome, { kind: 'busy' }>;

export interface QueuedWrite {
  request: WriteRequest;
  deadline: number;
  resolve: (outcome: SettledOutcome) => void;
  reject: (error: unknown) => void;
}

/** Group commit: whatever arrives while one commit is in flight shares the next. A `pacer` lets groups grow beyond that. */
export class CommitQueue {
  private readonly waiting: QueuedWrite[] = [];
  private running = 0;

  /** `commit` is called for as long as writes wait, and takes a group each time. */
  constructor(
    private readonly commit: () => Promise<void>,
    private readonly maxInFlight: number,
    private readonly onIdle?: () => void,
    private readonly pacer?: Pacer,
  ) {}

  push(write: QueuedWrite): void {
    this.waiting.push(write);
    void this.pacer?.join();
    this.start();
  }

  /** Puts writes back at the front of the queue. They must be known not to have been committed. */
  putBack(writes: QueuedWrite[]): void {
    this.waiting.unshift(...writes);
    this.start();
  }

  /** Removes the writes whose deadline has passed. */
  takeOverdue(now: number): QueuedWrite[] {
    const firstInTime = this.waiting.findIndex((write) => write.deadline > now);
    return this.waiting.splice(0, firstInTime === -1 ? Infinity : firstInTime);
  }

  private start(): void {
    if (this.running === this.maxInFlight) return;
    this.running++;
    setImmediate(() => void this.run());
  }

  private async run(): Promise<void> {
    while (this.waiting.length > 0) {
      // The writes that have waited for the group, and the other requests that this tick has read, still join it.
      await this.pacer?.fill(this.waiting.length)?.then(() => new Promise(setImmediate));
      await this.commit();
    }
    if (--this.running === 0) this.onIdle?.();
  }

  takeGroup(): QueuedWrite[] {
    const group = new Group<WriteRequest>();
    for (const { request } of this.waiting) if (!group.add(request)) break;
    this.pacer?.began(group.requests.length);
    return this.waiting.splice(0, group.requests.length);
  }
}
