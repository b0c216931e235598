// This worker thread seals large runs. It has its own connection, so their contents never enter the main heap.
import { parentPort, workerData } from 'node:worker_threads';
import { Pool } from '#postgres';
import { isTransient } from '#protocol';
import { attemptSeal, type SealAttempt } from './attempt-seal.js';

export interface ThreadRequest {
  runId: string;
  /** The run's text, as Redis holds it. */
  text: string;
}

export type ThreadReply = SealAttempt | { error: string; isTransient: boolean };

const { url, graceSeconds } = workerData as { url: string; graceSeconds: number };
const db = new Pool(url, 1, 15_000, 'service');

parentPort?.on('message', ({ runId, text }: ThreadRequest) => {
  void attemptSeal(runId, { db, graceSeconds, readText: () => Promise.resolve(text) })
    .catch((error: unknown) => ({ error: (error as Error).message, isTransient: isTransient(error) }))
    .then((reply: ThreadReply) => parentPort?.postMessage(reply));
});
