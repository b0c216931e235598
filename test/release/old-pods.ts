// Holds released pods still, and finds out whether they have tried to act.
import { expect } from 'vitest';
import { waitFor } from '../harness/index.js';
import { clientOf, eventually, OPERATOR_KEY } from './site.js';

/** Under this `application_name`, `runfeed migrate` does not know a pod for one of Runfeed's, as behind some poolers. */
export const hiddenName = (role) => `hidden-${role}`;

/** Suspends a pod at a moment when it has no transaction open, so that it holds no lock. SIGCONT lets it go on. */
export async function suspend(site, pod) {
  const states = async () =>
    (await site.sql('select state from pg_stat_activity where application_name = $1', [hiddenName(pod.role)])).map(
      ({ state }) => state,
    );
  await eventually(`the ${pod.role} to be between transactions`, async () => {
    pod.signal('SIGSTOP');
    const isIdle = async () => (await states()).every((state) => state === 'idle');
    if ((await isIdle()) && (await isIdle())) return true;
    pod.signal('SIGCONT');
    return false;
  });
}

const loops = (...names) => names.map((loop) => ['runfeed_loop_failures_total', { loop }]);
const jobs = (...names) => names.map((queue) => ['runfeed_job_failures_total', { queue }]);

const OF_BOTH = {
  core: loops('Polling for revoked keys'),
  gateway: loops('Polling for revoked keys', 'Following the ledger', 'Counting streams'),
  relay: loops('Relaying', 'Appending staged rows'),
  worker: loops(
    'Keeping up the job queues',
    'Abandoning lapsed runs',
    'Scanning the logs for webhooks',
    'Dispatching webhooks',
  ),
};

/** By format and role, the counters of the background work that must fail. */
const FAILURES = {
  1: { ...OF_BOTH, worker: [...OF_BOTH.worker, ...jobs('retention')] },
  2: {
    ...OF_BOTH,
    core: [...OF_BOTH.core, ...loops('Recording uptime for alerts')],
    worker: [
      ...OF_BOTH.worker,
      ...loops(
        'Retention',
        'Dispatching jobs',
        'Scheduling exports',
        'Evaluating alerts',
        'Folding runs into the rollups',
        'Beginning a partition of run history',
      ),
    ],
  },
};

/** Waits until each loop of each pod has failed twice more. One whole attempt then began after this call. */
export async function untilEachHasFailed(pods, format) {
  const counters = Object.values(pods).flatMap((pod) =>
    FAILURES[format][pod.role].map(([name, labels]) => ({
      what: `${pod.role}: ${Object.values(labels).join()}`,
      read: () => pod.metric(name, labels),
    })),
  );
  const readAll = () => Promise.all(counters.map(({ read }) => read()));
  const before = await readAll();
  let waiting = counters;
  const probe = async () => {
    const now = await readAll();
    waiting = counters.filter((_, index) => now[index] < before[index] + 2);
    return waiting.length === 0;
  };
  await waitFor(() => `failures of ${waiting.map(({ what }) => what).join('; ')}`, probe, { intervalMs: 500 });
}

const READS = ['me', 'events', 'runs', 'keys', 'webhooks', 'jobs', 'usage', 'queries', 'exports', 'connections'];

/** Reads, writes and opens a stream with an admin's key, a token and the operator key. Gives each status by request. */
export async function tryRequests(pods, { workspace, admin, token }) {
  const operator = clientOf(pods, OPERATOR_KEY);
  const clients = { admin: clientOf(pods, admin), operator: operator.in(workspace) };
  const open = (client) => client.stream().then((stream) => (stream.drop(), stream));
  const name = `n-${crypto.randomUUID()}`;
  const requests = {
    'operator: GET /v1/workspaces': operator.get('/v1/workspaces'),
    'operator: POST /v1/workspaces': operator.post('/v1/workspaces', { id: name }),
    'operator: GET /v1/events of all': operator.get('/v1/events'),
    'operator: stream of all': open(operator),
    'token: GET /v1/events': clientOf(pods, token).get('/v1/events'),
    'token: stream': open(clientOf(pods, token)),
  };
  for (const [who, client] of Object.entries(clients)) {
    for (const path of READS) requests[`${who}: GET /v1/${path}`] = client.get(`/v1/${path}`);
    requests[`${who}: POST /v1/events`] = client.post('/v1/events', { name });
    requests[`${who}: POST /v1/runs`] = client.post('/v1/runs', { status: 'success' });
    requests[`${who}: POST /v1/keys`] = client.post('/v1/keys', { name: `${name}-${who}`, role: 'member' });
    requests[`${who}: stream`] = open(client);
  }
  const replies = await Promise.all(Object.values(requests));
  return Object.keys(requests).map((request, index) => ({ request, status: replies[index].status }));
}

export async function expectAllRefused(pods, secrets) {
  expect.soft((await tryRequests(pods, secrets)).filter(({ status }) => status < 400)).toEqual([]);
}
