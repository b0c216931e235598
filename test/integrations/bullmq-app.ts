import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { FlowProducer, Job, Queue, Worker } from 'bullmq';
import { expect, onTestFinished } from 'vitest';
import { trackWorker } from '#client/bullmq';
import { scratchDir, waitFor } from '../harness/index.js';

/** What only some versions of BullMQ have. */
export const HAS = {
  discard: 'discard' in Job.prototype,
  moveToWait: 'moveToWait' in Job.prototype,
  cancelJob: 'cancelJob' in Worker.prototype,
  schedulers: 'upsertJobScheduler' in Queue.prototype,
  /** A worker takes a job that is to fail for its child or its stalls. Earlier, Redis failed it alone. */
  deferredFailures: 'getUnrecoverableErrorMessage' in Worker.prototype,
  backends: 'getBackend' in Worker.prototype,
};

/** A worker with these options loses the lock of any job that it does not end at once. */
export const LOSES_LOCKS = { lockDuration: 100, skipLockRenewal: true, skipStalledCheck: true };

const briefOf = (run) =>
  [run.name, run.attempt, run.status, run.code, run.will_retry && 'will_retry'].filter(Boolean).join(' ');

/** Each worker has a client of its own, so two share no more than two processes would. */
export async function setUp(deployment, prefix = `app:${randomUUID()}`) {
  const admin = await deployment.operator.createWorkspace();
  const key = (await admin.createKey('worker', { scopes: ['write'] })).key.secret;
  // An early BullMQ 5 takes no URL.
  const { hostname: host, port, password } = new URL(deployment.redisUrl);
  const where = { connection: { host, port: Number(port), password }, prefix };
  const closing = (made) => (onTestFinished(() => made.close(true)), made);
  const errors = [];
  const client = {
    url: deployment.services[0].url,
    key,
    onTrackError: (error) => errors.push(error.message),
    // A slow machine must not decide whether a cancel is heard in time.
    cancelCheckMs: 60_000,
  };
  const work = (processor, { name = 'jobs', track = {}, ...options } = {}) => {
    const worker = new Worker(name, processor, { ...where, ...options }).on('error', () => {});
    return closing(trackWorker(worker, { ...client, ...track }));
  };
  const runs = async () =>
    (await admin.list('runs')).toSorted(
      (a, b) => a.name.localeCompare(b.name) || a.attempt - b.attempt || a.seq - b.seq,
    );
  /** Waits until the runs are these, by name and attempt. The times of each that has ended must agree. */
  const runsToBe = async (...expected) => {
    let all;
    await waitFor(
      () => `${expected.join(', ')}, not ${all?.map(briefOf).join(', ')} (${errors.join()})`,
      async () => (all = await runs()) && all.map(briefOf).join() === expected.join(),
      { intervalMs: 30 },
    );
    for (const { started_at, ended_at, duration_ms } of all.filter(({ status }) => status !== 'running'))
      expect(Math.abs(Date.parse(ended_at) - Date.parse(started_at) - duration_ms)).toBeLessThan(2);
    return all;
  };
  const cancel = async ({ id }) =>
    expect((await admin.post(`/v1/runs/${id}/cancel`, { reason: 'Stop' })).status).toBe(202);
  const flows = () => closing(new FlowProducer(where));
  const queue = closing(new Queue('jobs', where));
  await queue.waitUntilReady();
  return { admin, errors, where, client, work, runsToBe, cancel, flows, queue };
}

export async function untilAborted(_job, _token, signal) {
  if (!signal.aborted) await once(signal, 'abort');
  throw signal.reason;
}

export const forEver = () => new Promise(() => {});

export const fails = async () => {
  throw new Error('boom');
};

export const inState = (job, state) =>
  waitFor(`a job to be ${state}`, async () => (await job.getState()) === state, { intervalMs: 20 });

/** Gives the path of a sandboxed processor. */
export async function sandboxed(code) {
  const dir = await scratchDir();
  onTestFinished(dir.remove);
  const file = join(dir.path, 'processor.cjs');
  writeFileSync(file, `module.exports = ${code};`);
  return file;
}
