import { databaseOf } from '#log';

/** A run's id never comes to name another run, so its text stays valid through a recovery. */
export const textKey = (epoch: string, runId: string): string => `runfeed:${databaseOf(epoch)}:text:${runId}`;

/** The braces put the three keys in one Redis Cluster slot, so that one script can change them all. */
export const textBudgetKeys = (epoch: string): string[] =>
  ['held', 'expiries', 'ended'].map((name) => `runfeed:${databaseOf(epoch)}:{text-budget}:${name}`);

/** The fields that decide which topic a run's signals go to. */
export interface RunAddress {
  workspace_id: string;
  run_id?: string;
  thread_id?: string;
}

/** Returns the Redis Pub/Sub topic of a run. Runs in a thread share the thread's topic. */
export function topicOf(epoch: string, { workspace_id, run_id, thread_id }: RunAddress): string {
  return `runfeed:${databaseOf(epoch)}:${thread_id === undefined ? `run:${run_id}` : `thread:${workspace_id}:${thread_id}`}`;
}
