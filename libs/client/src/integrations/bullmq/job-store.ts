// Reads jobs of any queue through a worker's own connection. This is where BullMQ 5 and 6 differ most.

/** Names a job. A job's key cannot, since both a prefix and an id may hold colons. */
export interface JobAddress {
  /** The queue's name, after its prefix and a colon if it has one. */
  queueKey: string;
  id: string;
}

/** `fpof` is BullMQ's mark for `failParentOnFailure`. */
export type ParentLink = JobAddress & { fpof?: boolean };

export interface StoredJob {
  name: string;
  /** JSON text. */
  data?: string;
  timestamp: number;
  parent?: ParentLink;
  attemptsStarted?: number;
  stalledCounter?: number;
  finishedOn?: number;
  failedReason?: string;
}

/** Gives nothing for a job that has been removed. */
export type ReadJob = (address: JobAddress) => Promise<StoredJob | undefined>;

interface Backend {
  forQueue(name: string, prefix: string): { getJobData(id: string): Promise<StoredJob | undefined> };
}

export interface Connected {
  /** BullMQ 6 has this. */
  getBackend?: () => Backend;
  /** BullMQ 5 has these, and BullMQ 4 has no `marker`. */
  client: Promise<{ hgetall(key: string): Promise<Record<string, string | undefined>> }>;
  keys?: { marker?: string };
}

export const keyOf = ({ queueKey, id }: JobAddress): string => `${queueKey}:${id}`;

export const queueNameOf = ({ queueKey }: JobAddress): string => queueKey.slice(queueKey.lastIndexOf(':') + 1);

/** Gives nothing for a worker that is older than BullMQ 5, which does not count a job's starts. */
export function jobReaderOf(worker: Connected): ReadJob | undefined {
  const backend = worker.getBackend?.();
  if (backend) {
    return (address) => {
      const name = queueNameOf(address);
      return backend.forQueue(name, address.queueKey.slice(0, -name.length - 1)).getJobData(address.id);
    };
  }
  if (!worker.keys?.marker) return undefined;
  return async (address) => {
    const hash = await (await worker.client).hgetall(keyOf(address));
    if (!hash.timestamp) return undefined;
    return {
      name: hash.name ?? '',
      data: hash.data,
      timestamp: Number(hash.timestamp),
      parent: hash.parent ? (JSON.parse(hash.parent) as ParentLink) : undefined,
      attemptsStarted: Number(hash.ats ?? 0),
      stalledCounter: Number(hash.stc ?? hash.stalledCounter ?? 0),
      finishedOn: hash.finishedOn ? Number(hash.finishedOn) : undefined,
      failedReason: hash.failedReason,
    };
  };
}
