import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { waitFor } from '../harness/index.js';
import { findNginx, shippedSite, startNginx } from '../harness/nginx.js';
import { isEvent } from '../harness/stream.js';
import { useDeployment } from '../harness/vitest.js';

const STREAMS = 2000;
const WORKSPACES = 10;
const WRITE_PAUSE_MS = 200;
const ROLES = ['core', 'relay', 'gateway', 'worker'];
const PATIENTLY = { timeoutMs: 60_000, intervalMs: 100 };

await findNginx();
const deployment = useDeployment({ roles: [...ROLES, ...ROLES] });

/** Comes back as `EventSource` does: after the server's `retry`, with `Last-Event-ID`, and never after a refusal. */
async function follow(reader, run) {
  let retryMs = 3000;
  const onFrame = (frame) => {
    if (frame.retry) retryMs = Number(frame.retry);
    if (frame.id) reader.cursor = frame.id;
    if (frame.comment?.includes('no gateway')) run.faults.push(frame.comment);
    if (isEvent(frame)) reader.seqs.push(Number(frame.id));
  };
  while (!run.over) {
    reader.stream = await reader.client.stream({}, { headers: { 'last-event-id': reader.cursor }, onFrame });
    if (reader.stream.status !== 200) throw new Error(`A stream was answered with ${reader.stream.status}`);
    await reader.stream.closed;
    if (run.over) return;
    await sleep(retryMs);
    run.reconnects.push(performance.now());
  }
}

/** Gives the ids that were acknowledged. */
async function write(client, run) {
  const ids = [];
  while (run.writing) {
    const reply = await client.post('/v1/events', { name: 'tick', idempotency_key: `tick-${ids.length}` });
    if (reply.status === 201) ids.push(reply.body.id);
    else if (reply.status === 502 || reply.status === 503) run.retriedWrites++;
    else throw new Error(`A write was answered with ${reply.status}: ${reply.text}`);
    await sleep(WRITE_PAUSE_MS);
  }
  return ids;
}

/** The most of these ascending times that fall in any one second. */
function busiestSecond(times) {
  let [most, first] = [0, 0];
  for (const [index, time] of times.entries()) {
    while (time - times[first] >= 1000) first++;
    most = Math.max(most, index - first + 1);
  }
  return most;
}

test('a rolling restart of every role loses and repeats nothing', { timeout: 300_000 }, async () => {
  const nginx = await startNginx(await shippedSite(deployment.all('core'), deployment.all('gateway')));
  const operator = deployment.operator.via({ core: nginx, gateway: nginx });
  const admins = await Promise.all(Array.from({ length: WORKSPACES }, () => operator.createWorkspace()));
  const run = { over: false, writing: true, faults: [], reconnects: [], retriedWrites: 0 };
  const noteFault = (error) => void run.faults.push(String(error));
  const readers = [];
  onTestFinished(() => {
    Object.assign(run, { over: true, writing: false });
    return nginx.remove();
  });
  while (readers.length < STREAMS) {
    const batch = Array.from({ length: 200 }, (_, index) => ({ client: admins[index % WORKSPACES], seqs: [] }));
    for (const reader of batch) void follow(reader, run).catch(noteFault);
    readers.push(...batch);
    await waitFor(
      () => `streams to open; ${run.faults[0]}`,
      () => batch.every((reader) => reader.cursor),
    );
  }

  const startedAt = performance.now();
  const writers = admins.map((admin) => write(admin, run).catch(noteFault));
  for (const service of ROLES.flatMap((role) => deployment.all(role))) {
    const { code, output } = await service.stop();
    expect(code, output).toBe(0);
    expect(output).not.toContain('Gave up waiting');
    await service.start();
  }
  run.writing = false;
  const seconds = (performance.now() - startedAt) / 1000;
  const acknowledged = await Promise.all(writers);
  expect(run.faults).toEqual([]);

  for (const [index, admin] of admins.entries()) {
    const log = (await deployment.committed(admin.workspace)).filter((event) => event.type === 'app');
    expect(log.map((event) => event.id)).toEqual(acknowledged[index]);
    const own = readers.filter((reader) => reader.client === admin);
    const caughtUp = (reader) => Number(reader.cursor) >= log.at(-1).seq && !reader.stream.end;
    await waitFor(
      () => `every reader to catch up; ${run.faults[0]}`,
      () => own.every(caughtUp),
      PATIENTLY,
    );
    for (const reader of own) expect(reader.seqs.join()).toBe(log.map((event) => event.seq).join());
  }

  const [reconnects, peak] = [run.reconnects.length, busiestSecond(run.reconnects)];
  const deliveries = readers.reduce((sum, reader) => sum + reader.seqs.length, 0);
  const events = acknowledged.flat().length;
  console.log({ seconds: Math.round(seconds), events, deliveries, retriedWrites: run.retriedWrites, reconnects, peak });
  expect(run.faults).toEqual([]);
  expect(reconnects).toBeGreaterThanOrEqual(STREAMS);
  expect(peak / reconnects).toBeLessThanOrEqual(0.2);
});
