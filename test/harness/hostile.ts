// What a tenant can send to take as much as possible from the others. The directed tests, the chaos run and the
// benchmark share these.
import { request } from 'node:http';
import { finished } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import pg from 'pg';

export const MiB = 2 ** 20;

const times = (length, make) => Array.from({ length }, (_, index) => make(index));
const once = (make, made) => () => (made ??= make());
const batchOf = (count, item) => gzipSync(`[${times(count, () => item).join()}]`);

export const manyLabels = (value = '') => Object.fromEntries(times(6500, (n) => [n.toString(36), value]));
const runsWithLabels = (count, value) =>
  batchOf(count, JSON.stringify({ status: 'success', labels: manyLabels(value) }));
const nested = `{"name":"nested","data":[${times(520, () => '['.repeat(60) + ']'.repeat(60)).join()}]}`;

/** Each is a few KiB of gzip, with the route that takes it and the status that it must get. */
export const COSTLY_BODIES = {
  '130 events of deeply nested arrays': ['/v1/events', 201, once(() => batchOf(130, nested))],
  '130 runs of 6,500 labels': ['/v1/runs', 413, once(() => runsWithLabels(130, ''))],
  '130 runs of 6,500 invalid labels': ['/v1/runs', 413, once(() => runsWithLabels(130, true))],
  '30 runs of 6,500 labels': ['/v1/runs', 201, once(() => runsWithLabels(30, ''))],
  '30 runs of 6,500 labels that are numbers': ['/v1/runs', 201, once(() => runsWithLabels(30, 1))],
  '30 runs of 6,500 invalid labels': ['/v1/runs', 400, once(() => runsWithLabels(30, true))],
  'data that is mostly white space': [
    '/v1/events',
    201,
    once(() => batchOf(80, `{"name":"spaced","data":[${times(30_000, () => ' 1').join()}]}`)),
  ],
};

export const gzipBomb = once(() => gzipSync(' '.repeat(9 * MiB)));

/**
 * Sends only the head of a request. `answer` resolves to `{status, bytes}`, or to `{}` if the connection ends first. The
 * reply is not parsed, since that would cost this process what it must not cost the server.
 */
export function beginRequest(core, client, method, path, headers = {}) {
  const all = { 'x-api-key': client.key.secret, 'content-type': 'application/json', ...headers };
  const outgoing = request(core.url + path, { method, headers: all, agent: false });
  const read = async (response) => {
    let bytes = 0;
    await finished(response.on('data', (chunk) => (bytes += chunk.length)));
    return { status: response.statusCode, bytes };
  };
  const answer = new Promise((resolve) => {
    outgoing.on('response', (response) => resolve(read(response).catch(() => ({})))).on('error', () => resolve({}));
  });
  outgoing.flushHeaders();
  return { outgoing, answer };
}

export function beginRead(core, client, path) {
  const read = beginRequest(core, client, 'GET', path);
  read.outgoing.end();
  return read;
}

export function postGzipped(core, client, path, body) {
  const headers = { 'content-encoding': 'gzip', 'content-length': body.length };
  const { outgoing, answer } = beginRequest(core, client, 'POST', path, headers);
  outgoing.end(body);
  return answer;
}

/** Declares the largest body, sends a little of it, and then a byte now and then. */
export function stallUpload(core, client) {
  const upload = beginRequest(core, client, 'POST', '/v1/events', { 'content-length': 8 * MiB });
  upload.outgoing.write(' '.repeat(17 * 1024));
  const trickle = setInterval(() => upload.outgoing.write(' '), 3000);
  upload.outgoing.on('close', () => clearInterval(trickle));
  return upload;
}

/** Streams 1 MiB to each of so many new runs. Gives the replies to their start and to the deltas. */
export async function streamToManyRuns(client, count) {
  const started = await client.post(
    '/v1/runs',
    times(count, () => ({ status: 'running' })),
  );
  const replies = [];
  for (const { run_id } of started.status === 201 ? started.body : [])
    replies.push(await client.post(`/v1/runs/${run_id}/deltas`, { offset: 0, text: 'x'.repeat(MiB - 100) }));
  return { started, replies };
}

const HISTORY_RUNS = 300_000;

/** Makes the workspace `hostile`, with a long history and a stream, so that the gateway reads all that it writes. */
export async function createHostile(deployment) {
  const admin = await deployment.operator.createWorkspace('hostile');
  const member = await admin.createKey('member');
  await deployment.sql(`
    insert into runfeed.runs (run_id, event_id, seq, started_at, updated_at, bytes, workspace_id, type, status, visible_to)
    select gen_random_uuid(), gen_random_uuid(), 0, now() - interval '1 day' - n * interval '1 ms', now(), 2, 'hostile',
      'run.finished', 'success', '{member}'
    from generate_series(1, ${HISTORY_RUNS}) n`);
  for (const gateway of deployment.all('gateway')) await member.via({ gateway }).stream({ name: 'none' });
  return { deployment, admin, member };
}

/** No index serves this filter, so it reads the whole history. */
const SLOW_READ = '/v1/runs?type=none';

const many = (count, send) => Promise.all(times(count, send));

function expectAmong(replies, ...statuses) {
  const wrong = replies.find(({ status }) => !statuses.includes(status));
  if (wrong)
    throw new Error(`The hostile tenant got ${wrong.status ?? 'no answer'}, not one of ${statuses.join(', ')}`);
}

/** One round of each attack on one core, for the tenant that `createHostile` gives. A round fails on a wrong answer. */
export const ATTACKS = {
  async 'costly bodies'({ core, member }) {
    for (const [path, status, body] of Object.values(COSTLY_BODIES))
      expectAmong(await many(4, () => postGzipped(core, member, path, body())), status, 429);
  },

  async 'stalled uploads'({ core, member }) {
    await many(4, async () => {
      const { outgoing, answer } = stallUpload(core, member);
      // The server may close the connection while a byte is on its way, and the answer is then lost.
      expectAmong([await answer.finally(() => outgoing.destroy())], 408, 429, undefined);
    });
  },

  async 'gzip bombs'({ core, member }) {
    expectAmong(await many(300, () => postGzipped(core, member, '/v1/events', gzipBomb())), 413, 429);
  },

  async 'slow reads'({ core, member }) {
    expectAmong(await many(4, () => beginRead(core, member, SLOW_READ).answer), 200, 429);
  },

  async 'abandoned reads'({ core, member }) {
    const reads = times(40, () => beginRead(core, member, SLOW_READ));
    await sleep(300);
    for (const { outgoing } of reads) outgoing.destroy();
  },

  async tokens({ core, member }) {
    expectAmong(await many(1000, () => member.via({ core }).post('/v1/tokens', {})), 201, 429);
  },

  async 'a step for a locked run'({ deployment, core, member }) {
    const started = await member.via({ core }).post('/v1/runs', { status: 'running' });
    // Its other attacks may have used up its own share.
    if (started.status !== 201) return expectAmong([started], 429, 503);
    const holder = new pg.Client(deployment.databaseUrl);
    await holder.connect();
    try {
      await holder.query('begin');
      await holder.query('select from runfeed.long_runs where run_id = $1 for update', [started.body.run_id]);
      const step = { index: 0, name: 'n', status: 'success' };
      expectAmong([await member.via({ core }).post(`/v1/runs/${started.body.run_id}/steps`, step)], 429, 503);
    } finally {
      await holder.end();
    }
  },

  async 'text for many runs'({ core, member }) {
    const { started, replies } = await streamToManyRuns(member.via({ core }), 20);
    expectAmong([started], 201, 429, 503);
    expectAmong(replies, 202, 429);
  },

  async 'a race for webhooks'({ core, member }) {
    const client = member.via({ core });
    // Its filter matches nothing, so its address is never looked up.
    const webhook = { url: 'https://hooks.invalid/', filter: { name: ['none'] } };
    expectAmong(await many(60, () => client.post('/v1/webhooks', webhook)), 201, 409, 429, 503);
    const { webhooks = [] } = (await client.get('/v1/webhooks')).body;
    if (webhooks.length > 20) throw new Error(`A member has ${webhooks.length} webhooks`);
    for (const { id } of webhooks) await client.delete(`/v1/webhooks/${id}`);
  },
};
